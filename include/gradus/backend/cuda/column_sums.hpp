#pragma once

// SumColumnPieces of kernels/reduce.hpp with all of a piece's loads in flight at once. A warp takes 4 packs of
// columns, and its lanes divide the rows by 8.

#include "gradus/backend/cuda/thread_team.hpp"
#include "gradus/kernels/reduce.hpp"

namespace gradus::cuda::detail {

inline constexpr int kPacksInWarp = 4, kRowsInWarp = kWarp / kPacksInWarp, kRowsInLane = 8;

template <Floating T>
GRADUS_KERNEL column_sums_kernel(const GRADUS_IN_PLACE gradus::detail::SumColumnPieces<T> sum, Index tasks) {
  constexpr int kLanes = kLanesFor<T>;
  using Stored = StoredPack<T, kLanes>;
  const Index inner = sum.lines.inner, spans = ceil_div(inner, kPacksInWarp * kLanes);
  const int lane = thread_in_block() % kWarp;
  for (Index task = thread_in_grid() / kWarp; task < tasks; task += threads_in_grid() / kWarp) {
    const Index column = (task % spans * kPacksInWarp + lane % kPacksInWarp) * kLanes, piece = task / spans;
    const Index first = piece % sum.pieces * sum.piece + lane / kPacksInWarp;
    const T* const x = sum.x + (piece / sum.pieces * sum.lines.size + first) * inner + column;
    Stored rows[kRowsInLane];
    GRADUS_UNROLL
    for (int i = 0; i < kRowsInLane; ++i) {
      const bool is_there = column < inner && first + i * kRowsInWarp < sum.lines.size;
      rows[i] = is_there ? Stored::load(x + i * kRowsInWarp * inner) : Stored{};
    }
    Pack<float, kLanes> total = 0;
    GRADUS_UNROLL
    for (const Stored& row : rows) total += row.template widened<float>();
    GRADUS_UNROLL
    for (int distance = kPacksInWarp; distance < kWarp; distance *= 2) {
      GRADUS_UNROLL
      for (float& value : total.lanes) value += swap_lanes(value, distance);
    }
    if (lane < kPacksInWarp && column < inner) store_pack(sum.sums + piece * inner + column, total);
  }
}

/// False, with nothing done, unless the rows are whole, aligned packs, and enough to keep a warp busy.
template <Floating T>
requires std::same_as<Wide<T>, float>
bool try_own_kernel(Index /*count*/, const gradus::detail::SumColumnPieces<T>& sum) {
  constexpr int kLanes = kLanesFor<T>;
  const Index inner = sum.lines.inner;
  if (StoredPack<T, kLanes>::misalignment(sum.x) != 0 || inner % kLanes != 0 ||
      sum.piece != kRowsInWarp * kRowsInLane || sum.lines.size < kRowsInWarp * kRowsInLane / 2)
    return false;
  const Index tasks = sum.lines.outer * sum.pieces * ceil_div(inner, kPacksInWarp * kLanes);
  const int block = block_for(tasks * kWarp);
  launch(column_sums_kernel<T>, ceil_div(tasks * kWarp, block), block, sum, tasks);
  return true;
}

}  // namespace gradus::cuda::detail
