#pragma once

// Runs the row kernels of kernels/ on the GPU.

#include "gradus/backend/cuda/column_sums.hpp"
#include "gradus/backend/cuda/cross_entropy.hpp"
#include "gradus/backend/cuda/norm_backward.hpp"
#include "gradus/backend/cuda/thread_team.hpp"
#include "gradus/kernels/reduce.hpp"

namespace gradus::cuda::detail {

template <class Kernel>
inline constexpr int kLanesOfKernel = 4;
template <class Kernel>
requires Element<typename Kernel::Stored>
inline constexpr int kLanesOfKernel<Kernel> = 16 / sizeof(typename Kernel::Stored);

template <std::floating_point A, class Kernel>
GRADUS_KERNEL rows_kernel(const GRADUS_IN_PLACE Kernel kernel, Index count, int team_size) {
  const ThreadTeam<A, kLanesOfKernel<Kernel>> team{thread_in_block() % team_size, team_size};
  const int teams = threads_in_block() / team_size;
  for (Index row = block_in_grid() * teams + thread_in_block() / team_size; row < count;
       row += blocks_in_grid() * teams) {
    kernel(row, team);
  }
}

/// A warp needs no barriers. A wide row gets a block, so that it is still in the cache for its next pass.
template <class Kernel>
int team_size_for(const Kernel& /*kernel*/, Index width) {
  return width > 4096 ? kBlock : kWarp;
}

// A router's rows are too short to share.
template <Floating T, bool kLog>
int team_size_for(const gradus::detail::Softmax<T, kLog>& /*kernel*/, Index width) {
  return width <= 8 ? 1 : team_size_for(0, width);
}

template <Floating T, bool kLog>
int team_size_for(const gradus::detail::SoftmaxBackward<T, kLog>& /*kernel*/, Index width) {
  return width <= 8 ? 1 : team_size_for(0, width);
}

// The next two take many short rows as one task, so the task's size says nothing about how many threads have work.
template <Floating T>
int team_size_for(const gradus::detail::SumColumnPieces<T>& /*kernel*/, Index /*width*/) {
  return kWarp;
}

template <std::floating_point A, class Kernel>
int team_size_for(const gradus::detail::StripOfRows<A, Kernel>& strips, Index /*width*/) {
  return strips.width >= 1024 ? 4 * kWarp : kWarp;
}

template <std::floating_point A, class Kernel>
void rows(Index count, Index width, const Kernel& kernel) {
  if constexpr (requires { try_own_kernel(count, kernel); }) {
    if (try_own_kernel(count, kernel)) return;
  }
  const int team_size = team_size_for(kernel, width);
  const int block = team_size <= kWarp ? block_for(count * team_size) : team_size;
  if (count > 0)
    launch(rows_kernel<A, Kernel>, ceil_div(count * team_size, block), block, kernel, count, team_size);
}

}  // namespace gradus::cuda::detail
