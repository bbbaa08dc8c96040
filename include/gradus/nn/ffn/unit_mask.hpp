#pragma once

// DSMFN's mask, [branches, width] of 0 and 1, and the indices of its active units.

#include <algorithm>
#include <vector>

#include "gradus/ops/extrema.hpp"

namespace gradus::detail {

/// Keeps the `kept` highest-scoring units of each branch. Ties go to the lower index.
template <std::floating_point A>
struct TopKMask {
  const A* scores;
  A* mask;
  Index width, kept;

  GRADUS_HOST_DEVICE void operator()(Index unit, Team auto team) const {
    const A* branch = scores + unit / width * width;
    const A score = scores[unit], position = static_cast<A>(unit % width);
    const A rank = team.sum(width, [&](auto at) {
      const auto other = at.load(branch);
      return indicator<decltype(at.column())>(other > score || (other == score && at.column() < position));
    });
    if (team.is_first()) mask[unit] = rank < static_cast<A>(kept) ? 1 : 0;
  }
};

template <std::floating_point A, Device D>
void topk_mask(const Tensor<A, D>& scores, Index kept, const Tensor<A, D>& mask) {
  D::template rows<A>(mask.numel(), mask.size(1),
                      TopKMask<A>{scores.data(), mask.mutable_data(), mask.size(1), kept});
}

/// The straight-through estimator: forward returns the mask, and backward passes its gradient to the scores.
template <std::floating_point A, Device D>
Tensor<A, D> straight_through(const Tensor<A, D>& mask, const Tensor<A, D>& scores) {
  return record("straight_through", mask.detach(), inputs(scores),
                differentiable([](const auto& dmask, auto dscores) { dscores += dmask; }));
}

/// The mask with masked units added to each branch, until all keep as many as the fullest.
template <std::floating_point A, Device D>
Tensor<A, D> padded_evenly(const Tensor<A, D>& mask) {
  const std::vector<A> counts = sum(mask, 1).to_vector();
  const auto padded = Tensor<A, D>::empty(mask.shape());
  topk_mask(mask, static_cast<Index>(*std::max_element(counts.begin(), counts.end())), padded);
  return padded;
}

/// Where a frozen mask's active units are in the layer's full-size weights.
template <Device D>
struct ActiveUnits {
  Tensor<Index, D> units;         // In [0, branches · width)
  Tensor<Index, D> gate_up_rows;  // The same units in the stacked gate and up matrix
  Tensor<Index, D> in_branch;     // In [0, width)

  /// Undefined unless some units are masked, and the branches keep equally many with a factor of exactly 1.
  template <std::floating_point A>
  static ActiveUnits of(const Tensor<A, D>& mask) {
    const std::vector<A> values = mask.to_vector();
    const Index branches = mask.size(0), width = mask.size(1);
    std::vector<Index> active, positions;
    for (Index unit = 0; unit < branches * width; ++unit) {
      const A value = values[static_cast<std::size_t>(unit)];
      if (value != 0 && value != 1) return {};
      if (value == 1) active.push_back(unit);
    }
    const Index count = std::ssize(active);
    if (count == 0 || count == branches * width || count % branches != 0) return {};
    for (Index i = 0; i < count; ++i) {
      const Index unit = active[static_cast<std::size_t>(i)];
      if (unit / width != i / (count / branches)) return {};
      positions.push_back(unit % width);
      active.push_back(unit + branches * width);
    }
    const auto rows = Tensor<Index, D>::from({2 * count}, active);
    return {rows.slice(0, 0, count), rows, Tensor<Index, D>::from({count}, positions)};
  }
};

}  // namespace gradus::detail
