#pragma once

// A slab allocator that places small blocks in shared huge pages.

#include <cstdlib>
#include <map>

#include "gradus/core/system.hpp"

namespace gradus::cpu::detail {

using namespace gradus::detail;

/// Blocks that are smaller than a huge page share slabs, since a small model's tensors would otherwise overflow the
/// TLB. The caller does the locking.
class Slabs {
 public:
  void* allocate(Index bytes) {
    if (bytes < kSmallest || bytes >= kHugePage) return allocate_aligned(bytes);
    if (current_ == nullptr || used_ + bytes > kSlabBytes) {
      auto* const slab = static_cast<char*>(allocate_aligned(kSlabBytes));
      if (slab == nullptr) return nullptr;
      current_ = slab;
      used_ = 0;
    }
    ++blocks_in_[current_];
    used_ += round_up(bytes, 64);
    return current_ + used_ - round_up(bytes, 64);
  }

  /// A slab goes back to the system with its last block.
  void release(void* block) {
    auto slab = blocks_in_.upper_bound(static_cast<char*>(block));
    if (slab == blocks_in_.begin() || !std::less<>{}(static_cast<char*>(block), (--slab)->first + kSlabBytes))
      return std::free(block);
    if (--slab->second > 0) return;
    if (slab->first == current_) current_ = nullptr;
    std::free(slab->first);
    blocks_in_.erase(slab);
  }

 private:
  static constexpr Index kSmallest = Index{16} << 10, kSlabBytes = 8 * kHugePage;

  std::map<char*, Index> blocks_in_;
  char* current_ = nullptr;
  Index used_ = 0;
};

}  // namespace gradus::cpu::detail
