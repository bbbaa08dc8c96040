#pragma once

// The memory that a tensor and its views share, with its version counter.

#include <atomic>
#include <memory>

#include "gradus/core/allocator.hpp"
#include "gradus/core/missed_writes.hpp"

namespace gradus::detail {

/// A logical clock that ticks before and after each run of a recomputed function. Storage and nodes record it on
/// creation, which tells the function's own tensors from those that it captured.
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
  /// Whether code outside Gradus may write to it.
  bool is_shared() const { return allocator_ == nullptr || is_lent; }

  /// Counts writes, so that a saved tensor or a cached copy can tell that it is out of date.
  Index version = 0;
  bool is_read_only = false;
  bool is_lent = false;

  /// The bf16 copy of a float parameter, and the version that it was made from.
  std::shared_ptr<Storage> bf16_copy;
  Index bf16_version = -1;

  std::unique_ptr<MissedWrites>
      missed_writes;  // Null unless an out-of-place `+=` replaced or created this storage.
  const Index created_at = recompute_clock.load(std::memory_order_relaxed);

 private:
  CachingAllocator* allocator_ = nullptr;
  void* data_;
  Index bytes_;
};

}  // namespace gradus::detail
