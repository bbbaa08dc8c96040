#include "every_header.hpp"

gradus::CachingAllocator* allocator_of_second_file();

int main() { return allocator_of_second_file() == &gradus::Cpu::allocator() ? 0 : 1; }
