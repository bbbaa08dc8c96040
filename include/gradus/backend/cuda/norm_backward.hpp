#pragma once

// NormBackward of kernels/norm.hpp in one pass. A block takes a strip of rows, and each thread one pack of columns.
// So x, dy and the residual's gradient are read once, and the sums for dweight and dbias stay in registers.

#include "gradus/backend/cuda/thread_team.hpp"
#include "gradus/kernels/norm.hpp"
#include "gradus/kernels/reduce.hpp"

namespace gradus::cuda::detail {

template <Floating T, bool kCentres>
using NormStrips = gradus::detail::StripOfRows<float, gradus::detail::NormBackward<T, kCentres>>;

struct NormSums {
  float g, g_x_hat;
};

/// Sums over the block with one barrier. Successive rows use different halves of the shared numbers, so a warp that
/// runs ahead overwrites nothing that another has yet to read.
template <bool kCentres>
GRADUS_HOST_DEVICE NormSums sum_over_block(NormSums own, Index row) {
  constexpr int kWarps = kBlock / kWarp;
  float* const shared = shared_numbers<float>() + row % 2 * 2 * kWarps;
  const NormSums of_warp{kCentres ? reduce_warp(own.g, Add{}) : 0, reduce_warp(own.g_x_hat, Add{})};
  if (thread_in_block() % kWarp == 0) {
    shared[thread_in_block() / kWarp] = of_warp.g;
    shared[kWarps + thread_in_block() / kWarp] = of_warp.g_x_hat;
  }
  sync_block();
  NormSums total{0, 0};
  GRADUS_NO_UNROLL
  for (int warp = 0; warp < threads_in_block() / kWarp; ++warp)
    total = {total.g + shared[warp], total.g_x_hat + shared[kWarps + warp]};
  return total;
}

template <Floating T, bool kCentres>
GRADUS_KERNEL norm_backward_kernel(const GRADUS_IN_PLACE NormStrips<T, kCentres> strips, Index count) {
  constexpr int kLanes = kLanesFor<T>;
  constexpr Index kRows = NormStrips<T, kCentres>::kRows;
  static_assert(kRows % 2 == 0, "sum_over_block needs even and odd rows to alternate");
  using R = Pack<float, kLanes>;
  using Stored = StoredPack<T, kLanes>;
  const auto& norm = strips.kernel;
  const Index column = Index{kLanes} * thread_in_block();
  const bool has_columns = column < norm.width;  // The others only join the barriers.
  const auto width = static_cast<float>(norm.width);
  const R weight = has_columns && norm.weight != nullptr ? load_pack<float, kLanes>(norm.weight + column) : R(1);

  for (Index strip = block_in_grid(); strip < count; strip += blocks_in_grid()) {
    R dweight = 0, dbias = 0;
    GRADUS_NO_UNROLL
    for (Index row = strip * kRows; row < smaller(strips.rows, (strip + 1) * kRows); ++row) {
      const Index offset = row * norm.width + column;
      const auto load = [&](const T* data, bool is_wanted) {
        return is_wanted ? Stored::load(data + offset) : Stored{};
      };
      const Stored x = load(norm.x, has_columns), dy = load(norm.dy, has_columns);
      const Stored residual = load(norm.dx.data, has_columns && norm.dx.accumulate);
      const gradus::detail::Standardiser<float> standardise({norm.stats[2 * row], norm.stats[2 * row + 1]});

      const R x_hat = standardise(x.template widened<float>()), grad_output = dy.template widened<float>();
      const R g = grad_output * weight;
      dweight += grad_output * x_hat;
      dbias += grad_output;
      const NormSums own{fold(0.0F, g, Add{}), fold(0.0F, g * x_hat, Add{})};
      const NormSums sums = sum_over_block<kCentres>(has_columns ? own : NormSums{0, 0}, row);
      const R dx =
          (g - sums.g / width - x_hat * (sums.g_x_hat / width)) * (standardise.inverse * standardise.scale);
      if (has_columns && norm.dx.data != nullptr)
        store_pack(norm.dx.data + offset, residual.template widened<float>() + dx);
    }
    if (!has_columns) continue;
    store_pack(strips.sums + strip * strips.width + column, dweight);
    if (kCentres) store_pack(strips.sums + strip * strips.width + norm.width + column, dbias);
  }
}

/// False, with nothing done, unless a row is whole, aligned packs and a block has a thread for each.
template <Floating T, bool kCentres>
bool try_own_kernel(Index count, const NormStrips<T, kCentres>& strips) {
  constexpr int kLanes = kLanesFor<T>;
  using Stored = StoredPack<T, kLanes>;
  const auto& norm = strips.kernel;
  const unsigned misalignment = Stored::misalignment(norm.x) | Stored::misalignment(norm.dy) |
                                Stored::misalignment(norm.dx.data) |
                                StoredPack<float, kLanes>::misalignment(norm.weight);
  const Index packs = norm.width / kLanes;
  if (misalignment != 0 || norm.width % kLanes != 0 || packs == 0 || packs > kBlock) return false;
  launch(norm_backward_kernel<T, kCentres>, count, block_for(packs), strips, count);
  return true;
}

}  // namespace gradus::cuda::detail
