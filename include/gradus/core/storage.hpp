#pragma once

#include <atomic>
#include <memory>

#include "gradus/core/allocator.hpp"
#include "gradus/core/missed_writes.hpp"

namespace gradus::detail {

/// Advances around each run of a recomputed function. Storage and nodes note it when they are made, which tells
/// what the function made from what it captured.
inline std::atomic<Index> recompute_clock{0};

/// The block of memory behind a tensor and its views.
class Storage {
 public:
  Storage(CachingAllocator& allocator, Index bytes)
      : allocator_(&allocator), data_(allocator.allocate(bytes)), bytes_(bytes) {}

  /// Borrows memory that someone else frees.
  Storage(void* data, Index bytes) : data_(data), bytes_(bytes) {}

  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (allocator_ != nullptr) allocator_->release(data_, bytes_);
  }

  void* data() const { return data_; }
  Index bytes() const { return bytes_; }
  bool is_borrowed() const { return allocator_ == nullptr; }

  /// Counts writes, so that a saved tensor or a cached copy can tell that it is out of date.
  Index version = 0;

  /// The bf16 copy of a float parameter, and the version that it was made from.
  std::shared_ptr<Storage> shadow;
  Index shadow_version = -1;

  std::unique_ptr<MissedWrites> missed_writes;  // Null unless a compound assignment has left or made this memory.
  const Index made_at = recompute_clock.load(std::memory_order_relaxed);

 private:
  CachingAllocator* allocator_ = nullptr;
  void* data_;
  Index bytes_;
};

}  // namespace gradus::detail
