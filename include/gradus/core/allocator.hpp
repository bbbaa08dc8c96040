#pragma once

#include <bit>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "gradus/core/config.hpp"
#include "gradus/core/error.hpp"

namespace gradus {

struct MemoryStats {
  Index in_use = 0;      ///< Bytes that live tensors hold.
  Index peak = 0;        ///< The most that `in_use` has been.
  Index reserved = 0;    ///< Bytes taken from the system, the cache included.
  Index new_blocks = 0;  ///< Requests that the cache could not serve.
};

/// Keeps freed blocks by size, so that a repeated training step asks the system for nothing.
class CachingAllocator {
 public:
  /// Where blocks come from. `allocate` returns null when there is no room.
  struct Source {
    const char* name;
    void* (*allocate)(Index bytes);
    void (*release)(void* block);
    /// Optional: tells a memory checker that only the first `usable` bytes of a block may be touched.
    void (*guard)(void* block, Index usable, Index bytes);
  };

  CachingAllocator(Source source, Index limit) : source_(source), limit_(limit) {}

  void* allocate(Index requested) {
    const Index bytes = block_size(requested);
    const std::lock_guard lock(mutex_);
    std::vector<void*>& spare = cache_[bytes];
    if (spare.empty()) spare.push_back(new_block(bytes));
    void* block = spare.back();
    spare.pop_back();
    stats_.in_use += bytes;
    stats_.peak = detail::larger(stats_.peak, stats_.in_use);
    if (source_.guard != nullptr) source_.guard(block, requested, bytes);
    return block;
  }

  void release(void* block, Index requested) {
    const Index bytes = block_size(requested);
    if (source_.guard != nullptr) source_.guard(block, 0, bytes);
    const std::lock_guard lock(mutex_);
    cache_[bytes].push_back(block);
    stats_.in_use -= bytes;
  }

  /// Returns unused blocks to the system.
  void empty_cache() {
    const std::lock_guard lock(mutex_);
    release_spare_blocks();
  }

  /// Beyond this many reserved bytes, allocation throws OutOfMemory.
  void set_limit(Index bytes) {
    const std::lock_guard lock(mutex_);
    limit_ = bytes;
  }
  Index limit() const {
    const std::lock_guard lock(mutex_);
    return limit_;
  }

  MemoryStats stats() const {
    const std::lock_guard lock(mutex_);
    return stats_;
  }
  void reset_peak() {
    const std::lock_guard lock(mutex_);
    stats_.peak = stats_.in_use;
  }

 private:
  /// Eight sizes for each power of two: at most an eighth is wasted, and growing shapes reuse blocks.
  static Index block_size(Index bytes) {
    const auto step = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(bytes)) / 8);
    return detail::round_up(detail::larger(bytes, 1), detail::larger(step, 64));
  }

  void* new_block(Index bytes) {
    const auto attempt = [&] { return stats_.reserved + bytes <= limit_ ? source_.allocate(bytes) : nullptr; };
    void* block = attempt();
    if (block == nullptr) {
      release_spare_blocks();
      block = attempt();
    }
    if (block == nullptr) {
      const auto size = [](Index count) { return detail::byte_size(static_cast<double>(count)); };
      throw OutOfMemory("allocate", fmt::format("out of {} memory: a tensor needs {}, with {} of {} in use",
                                                source_.name, size(bytes), size(stats_.in_use), size(limit_)));
    }
    stats_.reserved += bytes;
    ++stats_.new_blocks;
    return block;
  }

  void release_spare_blocks() {
    for (auto& [bytes, spare] : cache_) {
      for (void* block : spare) source_.release(block);
      stats_.reserved -= bytes * static_cast<Index>(spare.size());
      spare.clear();
    }
  }

  Source source_;
  Index limit_;
  mutable std::mutex mutex_;
  std::unordered_map<Index, std::vector<void*>> cache_;
  MemoryStats stats_;
};

}  // namespace gradus
