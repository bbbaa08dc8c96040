#pragma once

// CrossEntropy of kernels/cross_entropy.hpp with its row in shared memory, so that the logits are read once.

#include "gradus/backend/cuda/thread_team.hpp"
#include "gradus/kernels/cross_entropy.hpp"

namespace gradus::cuda::detail {

template <Floating T>
GRADUS_KERNEL cross_entropy_kernel(const GRADUS_IN_PLACE gradus::detail::CrossEntropy<T> loss, Index count) {
  constexpr int kLanes = 16 / sizeof(T),
                kInFlight = 8;  // Few threads run, so each must wait for many loads at once.
  using Piece = Words<4>;
  const ThreadTeam<Wide<T>, kLanes> team{thread_in_block(), kBlock};
  const auto pieces = static_cast<int>(ceil_div(loss.classes, kLanes));
  Piece* const copy = static_cast<Piece*>(shared_row());
  for (Index row = block_in_grid(); row < count; row += blocks_in_grid()) {
    const auto* const logits = reinterpret_cast<const Piece*>(loss.logits + row * loss.stride);
    GRADUS_NO_UNROLL
    for (int first = thread_in_block(); first < pieces; first += kInFlight * kBlock) {
      Piece loaded[kInFlight];
      GRADUS_UNROLL
      for (int i = 0; i < kInFlight; ++i)
        loaded[i] = first + i * kBlock < pieces ? load_global(logits + first + i * kBlock) : Piece{};
      GRADUS_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * kBlock < pieces) copy[first + i * kBlock] = loaded[i];
      }
    }
    sync_block();
    loss.run(reinterpret_cast<const T*>(copy), row, team);
    sync_block();
  }
}

/// False, with nothing done, unless the rows are aligned, too wide for the cache, and so narrow that two blocks fit
/// on a multiprocessor: one computes while the other loads.
template <Floating T>
requires std::same_as<T, bf16> bool try_own_kernel(Index count, const gradus::detail::CrossEntropy<T>& loss) {
  const Index bytes = round_up(loss.classes * Index{sizeof(T)}, 16);
  const bool is_aligned = StoredPack<T, 8>::misalignment(loss.logits) == 0 && loss.stride % 8 == 0;
  if (loss.gradients == nullptr || !is_aligned || bytes <= 16384) return false;
  int device = 0, shared_bytes = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  check(cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device),
        "cudaDeviceGetAttribute");
  if (2 * (bytes + 2048) > shared_bytes) return false;  // The driver and the team's sums take a little.
  launch(cross_entropy_kernel<T>, count, {kBlock, bytes}, loss, count);
  return true;
}

}  // namespace gradus::cuda::detail
