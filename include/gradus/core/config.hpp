#pragma once

// The version, the Index type, and the macros and integer helpers that host and device code share.

#include <cstdint>

#define GRADUS_VERSION "0.2.0"

/// Marks a function that kernels call, so that every device compiles it.
#ifdef __CUDACC__
#define GRADUS_HOST_DEVICE __host__ __device__ inline
#else
#define GRADUS_HOST_DEVICE inline
#endif

#ifdef __NVCC__
#pragma nv_diag_suppress 1675  // nvcc passes `#pragma GCC unroll` on to the host compiler.
#pragma nv_diag_suppress 3189  // A line may start with a variable called `module`.
#endif

namespace gradus {

/// Sizes, positions and token ids.
using Index = std::int64_t;

namespace detail {

GRADUS_HOST_DEVICE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
GRADUS_HOST_DEVICE constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

// std::min and std::max are not available in device code.
GRADUS_HOST_DEVICE constexpr Index smaller(Index a, Index b) { return a < b ? a : b; }
GRADUS_HOST_DEVICE constexpr Index larger(Index a, Index b) { return a < b ? b : a; }

}  // namespace detail
}  // namespace gradus
