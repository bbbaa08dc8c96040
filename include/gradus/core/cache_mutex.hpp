#pragma once

// The mutex for caches that are filled on first use.

#include <mutex>

namespace gradus::detail {

/// Guards the lazy caches of a model that threads share: bf16 copies, gathered weights and registries. There is
/// only one, so that `fork` can wait for it. It may be held while allocating, and is not recursive.
inline std::mutex& cache_mutex() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

}  // namespace gradus::detail
