// It is linked twice, so it defines no symbol of its own.

#include "every_header.hpp"

#include <vector>

std::vector<const void*>& allocators_seen();

namespace {
[[maybe_unused]] const void* const kAllocator = allocators_seen().emplace_back(&gradus::Cpu::allocator());
}  // namespace
