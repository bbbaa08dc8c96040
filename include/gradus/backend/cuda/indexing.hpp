#pragma once

// The GPU's check of indices, and its deterministic scatter-add.

#include "gradus/backend/cuda/launch.hpp"
#include "gradus/backend/cuda/quad.hpp"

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

inline constexpr Index kScatterColumns = Index{4} * kWarp;

/// A warp owns 128 columns of the rows whose id leaves one remainder. It reads all the ids and adds its own rows in
/// their order, so the sum needs no atomics and never varies.
template <Floating T, Floating Sum>
GRADUS_KERNEL scatter_kernel(const GRADUS_IN_PLACE ScatterAdd<T, Sum> p, Index owners) {
  const int lane = thread_in_block() % kWarp;
  const Index warps = owners * ceil_div(p.width, kScatterColumns);
  for (Index warp = thread_in_grid() / kWarp; warp < warps; warp += threads_in_grid() / kWarp) {
    const Index owner = warp % owners, column = warp / owners * kScatterColumns + Index{4} * lane;
    const auto count = static_cast<int>(smaller(4, p.width - column));
    for (Index first = 0; first < p.count; first += kWarp) {
      const Index id = first + lane < p.count ? p.ids[first + lane] : -1;
      unsigned owned = lanes_where(id >= 0 && id < p.table_rows && (id & (owners - 1)) == owner);
      for (; owned != 0 && count > 0; owned &= owned - 1) {
        const Index i = first + lowest_bit(owned);
        Sum* const sum = p.table + p.ids[i] * p.width + column;
        store_quad(sum, 1, count,
                   load_quad<Wide<T>>(sum, 1, count) + load_quad<Wide<T>>(p.rows + i * p.width + column, 1, count));
      }
    }
  }
}

template <Floating T, Floating Sum>
void scatter_add(const ScatterAdd<T, Sum>& p) {
  Index owners = 1;  // A power of two
  while (owners < 512 && 32 * owners < p.count && owners < p.table_rows) owners *= 2;
  const Index threads = owners * ceil_div(p.width, kScatterColumns) * kWarp;
  launch(scatter_kernel<T, Sum>, ceil_div(threads, kBlock), block_for(threads), p, owners);
}

}  // namespace gradus::cuda::detail
