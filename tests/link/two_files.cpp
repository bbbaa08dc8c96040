// Both copies of every_header.cpp must have found the same allocator.

#include <vector>

std::vector<const void*>& allocators_seen() {
  static std::vector<const void*> all;
  return all;
}

int main() { return allocators_seen().size() == 2 && allocators_seen()[0] == allocators_seen()[1] ? 0 : 1; }
