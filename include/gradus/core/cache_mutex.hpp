#pragma once

#include <mutex>

namespace gradus::detail {

/// Guards what threads that share a model fill in on first use: bf16 copies, gathered weights and registries. It is
/// one mutex for all, so that `fork` can wait for it. It may be held while allocating, and does not nest.
inline std::mutex& cache_mutex() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

}  // namespace gradus::detail
