#pragma once

// The caching allocator behind every tensor, and its memory statistics.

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

/// Caches freed blocks by size, so that a repeated training step makes no system allocations.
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

  /// A private pool for a captured graph, whose kernels hold raw addresses. Blocks that are allocated or freed
  /// before `close` are reserved for the pool until it is destroyed.
  class Pool {
   public:
    explicit Pool(CachingAllocator& owner) : owner_(owner) {
      const std::lock_guard lock(owner_.mutex_);
      require(owner_.open_pool_ == nullptr, "replay", "one recorded step cannot contain another");
      owner_.open_pool_ = this;
    }
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;
    ~Pool() {
      close();
      const std::lock_guard lock(owner_.mutex_);
      std::erase_if(owner_.pool_of_, [this](const auto& member) { return member.second == this; });
      for (const auto& [bytes, blocks] : free_blocks_)
        owner_.cache_[bytes].insert(owner_.cache_[bytes].end(), blocks.begin(), blocks.end());
    }

    void close() {
      const std::lock_guard lock(owner_.mutex_);
      if (owner_.open_pool_ == this) owner_.open_pool_ = nullptr;
    }

   private:
    friend CachingAllocator;
    CachingAllocator& owner_;
    std::unordered_map<Index, std::vector<void*>> free_blocks_;
  };

  CachingAllocator(Source source, Index limit) : source_(source), limit_(limit) {}

  void* allocate(Index requested) {
    const Index bytes = block_size(requested);
    const std::lock_guard lock(mutex_);
    const bool pool_has_block = open_pool_ != nullptr && !open_pool_->free_blocks_[bytes].empty();
    std::vector<void*>& free_blocks = pool_has_block ? open_pool_->free_blocks_[bytes] : cache_[bytes];
    if (free_blocks.empty()) free_blocks.push_back(new_block(bytes));
    void* block = free_blocks.back();
    free_blocks.pop_back();
    if (open_pool_ != nullptr) pool_of_.emplace(block, open_pool_);
    stats_.in_use += bytes;
    stats_.peak = detail::larger(stats_.peak, stats_.in_use);
    if (source_.guard != nullptr) source_.guard(block, requested, bytes);
    return block;
  }

  void release(void* block, Index requested) {
    const Index bytes = block_size(requested);
    if (source_.guard != nullptr) source_.guard(block, 0, bytes);
    const std::lock_guard lock(mutex_);
    if (open_pool_ != nullptr) pool_of_.emplace(block, open_pool_);
    const auto member = pool_of_.find(block);
    (member == pool_of_.end() ? cache_ : member->second->free_blocks_)[bytes].push_back(block);
    stats_.in_use -= bytes;
  }

  /// Returns unused blocks to the system.
  void empty_cache() {
    const std::lock_guard lock(mutex_);
    release_cached_blocks();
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

  /// For `fork`, whose child must not inherit a lock that another thread holds.
  std::mutex& mutex() { return mutex_; }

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
      release_cached_blocks();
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

  void release_cached_blocks() {
    if (open_pool_ != nullptr) return;  // Freeing synchronizes, which graph capture forbids.
    for (auto& [bytes, free_blocks] : cache_) {
      for (void* block : free_blocks) source_.release(block);
      stats_.reserved -= bytes * static_cast<Index>(free_blocks.size());
      free_blocks.clear();
    }
  }

  Source source_;
  Index limit_;
  mutable std::mutex mutex_;
  std::unordered_map<Index, std::vector<void*>> cache_;
  Pool* open_pool_ = nullptr;
  std::unordered_map<void*, Pool*> pool_of_;
  MemoryStats stats_;
};

}  // namespace gradus
