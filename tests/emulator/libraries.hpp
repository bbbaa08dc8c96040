#pragma once

// How the emulated cuBLASLt and cuDNN behave, and what they have been asked to do.

#include <cstdint>
#include <map>
#include <optional>

#include "gradus/backend/cuda/cudnn.hpp"

namespace gradus::emulator {

struct LibrarySettings {
  int rejected_algorithms = 0;   ///< cublasLtMatmul rejects this many of the two that its heuristic offers.
  bool has_cudnn = true;         ///< Whether the library loads.
  bool cudnn_executes = true;    ///< If not, a plan is built, and fails when it is run.
  bool redraws_dropout = false;  ///< A planted bug: backward has another mask than forward.
  /// A planted bug: this result is a tenth too large in the last head of the last sequence.
  std::optional<cuda::detail::cudnn::Operand> wrong_cudnn_result{};
};

struct LibraryCounts {
  std::map<std::uint32_t, int> lt_products{};  ///< By cublasLtEpilogue_t
  int unaligned_products = 0;                  ///< With a size or leading dimension that is no multiple of 8
  int cudnn_plans = 0;
  std::int64_t largest_cudnn_workspace = 0;
};

inline LibrarySettings& library_settings() {
  static LibrarySettings current;
  return current;
}

inline LibraryCounts& library_counts() {
  static LibraryCounts current;
  return current;
}

}  // namespace gradus::emulator
