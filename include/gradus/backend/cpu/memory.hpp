#pragma once

// The CPU's tensor allocator, and per-thread scratch memory for kernels.

#include <cstdlib>

#include "gradus/backend/cpu/slabs.hpp"
#include "gradus/core/allocator.hpp"
#include "gradus/core/cache_mutex.hpp"
#include "gradus/core/system.hpp"

#if defined(__SANITIZE_ADDRESS__)
#define GRADUS_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define GRADUS_ADDRESS_SANITIZER
#endif
#endif
#ifdef GRADUS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace gradus::cpu::detail {

using namespace gradus::detail;

/// Never destroyed, so that a static tensor can outlive it.
inline CachingAllocator& allocator() {
  static auto* const instance = [] {
    static auto* const slabs = new Slabs;
    CachingAllocator::Source source{"cpu", [](Index bytes) { return slabs->allocate(bytes); },
                                    [](void* block) { slabs->release(block); }, nullptr};
#ifdef GRADUS_ADDRESS_SANITIZER
    // The cache would otherwise hide overruns and uses after free.
    source.guard = [](void* block, Index usable, Index bytes) {
      ASAN_POISON_MEMORY_REGION(block, static_cast<std::size_t>(bytes));
      ASAN_UNPOISON_MEMORY_REGION(block, static_cast<std::size_t>(usable));
    };
#endif
    static auto* const caching_allocator = new CachingAllocator(source, usable_memory_bytes());
    const auto lock = [] {
      cache_mutex().lock();
      caching_allocator->mutex().lock();
    };
    const auto unlock = [] {
      caching_allocator->mutex().unlock();
      cache_mutex().unlock();
    };
    on_fork(lock, unlock, unlock);
    return caching_allocator;
  }();
  return *instance;
}

/// A per-thread scratch buffer, reused between tasks. A kernel requests its total size, then `take`s parts of it.
class Scratch {
 public:
  template <class A>
  static Index bytes_for(Index count) {
    return round_up(count * static_cast<Index>(sizeof(A)), 64);
  }

  [[gnu::noinline]] explicit Scratch(Index bytes) {
    thread_local Block block;
    if (block.bytes < bytes) {
      bytes = round_up(bytes, kHugePage);
      void* larger_block = allocate_aligned(bytes);
      if (larger_block == nullptr) throw OutOfMemory("allocate", "out of cpu memory for a kernel's working space");
      std::free(block.data);
      block.data = larger_block;
      block.bytes = bytes;
    }
    next_ = static_cast<char*>(block.data);
  }

  template <class A>
  A* take(Index count) {
    void* piece = next_;
    next_ += bytes_for<A>(count);
    return static_cast<A*>(piece);
  }

 private:
  struct Block {
    void* data = nullptr;
    Index bytes = 0;
    ~Block() { std::free(data); }
  };

  char* next_;
};

}  // namespace gradus::cpu::detail
