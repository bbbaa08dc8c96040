#pragma once

// The interface to cuDNN's scaled dot-product attention (SDPA). cudnn.cpp implements it, so that only the host
// compiler sees cuDNN's frontend. A program that links that file defines GRADUS_WITH_CUDNN.

#include <cuda_runtime_api.h>

#include <array>
#include <compare>
#include <cstdint>
#include <functional>
#include <string>

namespace gradus::cuda::detail::cudnn {

#ifdef GRADUS_WITH_CUDNN
inline constexpr bool kIsLinked = true;
#else
inline constexpr bool kIsLinked = false;
#endif

/// The statistics are each query's ln Σ e^score in float, and the seed and the offset are one int64 each. The rest
/// are bf16. The mask is added to the scores of every head.
enum Operand : std::size_t {
  kQ,
  kK,
  kV,
  kOut,
  kStats,
  kGradOut,
  kGradQ,
  kGradK,
  kGradV,
  kMask,
  kSeed,
  kOffset,
  kOperands
};

using Pointers = std::array<void*, kOperands>;
using Dims = std::array<std::int64_t, 4>;  // [batch, heads, time, head_dim]

/// Everything that a plan depends on.
struct Sdpa {
  std::int64_t batch, heads, kv_heads, queries, keys, head_dim;
  float scale;
  bool is_causal;  // Query i sees the keys up to i.
  bool is_backward = false, is_deterministic = true;
  std::array<Dims, kOperands> strides{};
  std::int64_t window = 0;  // If positive, and only if causal
  float dropout = 0;
  bool has_mask = false;

  auto operator<=>(const Sdpa&) const = default;

  bool has(std::size_t operand) const {
    if (operand >= kMask) return operand == kMask ? has_mask : dropout > 0;
    return operand < kGradOut || is_backward;
  }

  Dims sizes(std::size_t operand) const {
    if (operand >= kMask) return operand == kMask ? Dims{batch, 1, queries, keys} : Dims{1, 1, 1, 1};
    if (operand == kK || operand == kV || operand == kGradK || operand == kGradV)
      return {batch, kv_heads, keys, head_dim};
    return {batch, heads, queries, operand == kStats ? 1 : head_dim};
  }

  /// The number of elements from an operand's first to its last.
  std::int64_t span(std::size_t operand) const {
    std::int64_t last = 0;
    for (std::size_t axis = 0; axis < 4; ++axis) last += (sizes(operand)[axis] - 1) * strides[operand][axis];
    return last + 1;
  }
};

struct Plan {
  std::string error{};  // Why there is no plan; empty if there is one
  std::int64_t workspace_bytes = 0;
  /// Adds the work to the stream, which may be capturing. Returns an error message, or an empty string.
  std::function<std::string(const Pointers&, void* workspace)> execute{};
};

/// Compiles and loads kernels, so it is slow, and must not be called during a capture.
Plan build_plan(const Sdpa& sdpa, cudaStream_t stream);

}  // namespace gradus::cuda::detail::cudnn
