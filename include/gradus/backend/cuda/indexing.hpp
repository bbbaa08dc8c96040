#pragma once

// The GPU's check of indices, and its deterministic scatter-add.

#include "gradus/backend/cuda/launch.hpp"
#include "gradus/backend/cuda/thread_team.hpp"

namespace gradus::cuda::detail {

/// Records an index that is out of range for the host, which throws when it next waits for the device.
struct CheckIndex {
  const Index* indices;
  IndexRange range;
  IndexFault* fault;

  GRADUS_HOST_DEVICE void operator()(Index i) const {
    if (!range.admits(indices[i]) && fault->range.op == nullptr) *fault = {range, indices[i]};
  }
};

template <Floating T>
inline constexpr Index kScatterColumns = Index{kLanesFor<T>} * kWarp;

/// A warp owns 32 packs of columns in the rows whose id leaves one remainder. It reads all the ids and adds its own
/// rows in their order, so the sum needs no atomics and never varies.
template <Floating T, Floating Sum>
GRADUS_KERNEL scatter_kernel(const GRADUS_IN_PLACE ScatterAdd<T, Sum> p, Index owners) {
  const int lane = thread_in_block() % kWarp;
  const ThreadTeam<Wide<T>, kLanesFor<T>> team{lane, kWarp};
  const Index warps = owners * ceil_div(p.width, kScatterColumns<T>);
  for (Index warp = thread_in_grid() / kWarp; warp < warps; warp += threads_in_grid() / kWarp) {
    const Index owner = warp % owners, column = warp / owners * kScatterColumns<T>;
    for (Index first = 0; first < p.count; first += kWarp) {
      const Index id = first + lane < p.count ? p.ids[first + lane] : -1;
      unsigned owned = lanes_where(id >= 0 && id < p.table_rows && (id & (owners - 1)) == owner);
      for (; owned != 0; owned &= owned - 1) {
        const Index i = first + lowest_bit(owned);
        Sum* const sum = p.table + p.ids[i] * p.width + column;
        team.each(smaller(kScatterColumns<T>, p.width - column),
                  [&](auto at) { at.store(sum, at.load(sum) + at.load(p.rows + i * p.width + column)); });
      }
    }
  }
}

template <Floating T, Floating Sum>
void scatter_add(const ScatterAdd<T, Sum>& p) {
  Index owners = 1;  // A power of two
  while (owners < 512 && 32 * owners < p.count && owners < p.table_rows) owners *= 2;
  const Index threads = owners * ceil_div(p.width, kScatterColumns<T>) * kWarp;
  launch(scatter_kernel<T, Sum>, ceil_div(threads, kBlock), block_for(threads), p, owners);
}

}  // namespace gradus::cuda::detail
