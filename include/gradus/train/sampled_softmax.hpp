#pragma once

// A cheaper estimate of a language model's loss. Each group of tokens scores only its own targets and an evenly
// spaced sample of the other classes. Each sampled class stands for those that were skipped, so its exponential is
// multiplied by their number. All shapes are fixed, and the sample depends on the targets alone.

#include "gradus/core/random.hpp"
#include "gradus/ops/fused/linear_cross_entropy.hpp"
#include "gradus/ops/index.hpp"

namespace gradus {
namespace detail {

struct MarkTargets {
  const Index* targets;
  Index* is_target;  // [classes]
  Index classes;

  GRADUS_HOST_DEVICE void operator()(Index row) const {
    if (targets[row] >= 0 && targets[row] < classes) is_target[targets[row]] = 1;
  }
};

/// The distinct targets take the first slots, and the sample the rest. There must be more classes than slots.
template <std::floating_point A>
struct ChooseClasses {
  const Index *targets, *targets_so_far;  // [rows]; [classes], with the class itself
  Index *chosen, *labels;                 // [slots]; [rows]
  A* offsets;                             // [slots]
  Index rows, classes, slots;

  GRADUS_HOST_DEVICE void operator()(Index id) const {
    if (id < rows)
      labels[id] = targets[id] >= 0 && targets[id] < classes ? targets_so_far[targets[id]] - 1 : targets[id];
    const Index distinct = targets_so_far[classes - 1], before = id == 0 ? 0 : targets_so_far[id - 1];
    if (targets_so_far[id] > before) return put(before, id, 0);
    const Index others = classes - distinct, sampled = slots - distinct;
    const auto hash = mix64(mix64(static_cast<std::uint64_t>(targets[0] * classes + targets[rows / 2])) +
                            static_cast<std::uint64_t>(targets[rows - 1] * classes + distinct));
    const Index place = (id - before) * sampled + static_cast<Index>(hash % static_cast<std::uint64_t>(others));
    if ((place + sampled) / others > place / others)
      put(distinct + place / others, id, log(static_cast<A>(others) / static_cast<A>(sampled)));
  }

  GRADUS_HOST_DEVICE void put(Index slot, Index id, A offset) const {
    chosen[slot] = id;
    offsets[slot] = offset;
  }
};

}  // namespace detail

namespace train {

/// As linear_cross_entropy's mean, from `slots` of the first `classes` rows of the weight. Only those get a
/// gradient.
template <Floating T, Device D>
Tensor<Wide<T>, D> sampled_cross_entropy(const Tensor<T, D>& x, const Tensor<Wide<T>, D>& weight,
                                         const Tensor<Index, D>& targets, Index classes, Index slots) {
  using A = Wide<T>;
  using Ids = Tensor<Index, D>;
  constexpr Index kIgnored = CrossEntropyOptions{}.ignore_index;
  require(slots > 0 && slots % 64 == 0 && slots < classes && classes <= weight.size(0), "sampled_cross_entropy",
          "the sample must be a multiple of 64, below the {} classes; got {}", classes, slots);
  const Ids all = detail::checked_targets("sampled_cross_entropy", x.shape(), classes, targets, kIgnored).flatten();
  const auto inputs = x.reshape({-1, x.size(-1)});
  const Index groups = detail::ceil_div(all.numel(), slots);  // So that a group's targets always fit
  auto total = zeros<A, D>({});
  for (Index group = 0; group < groups; ++group) {
    const Index first = all.numel() * group / groups, rows = all.numel() * (group + 1) / groups - first;
    const Ids is_target = zeros<Index, D>({classes}), chosen = Ids::empty({slots}), labels = Ids::empty({rows});
    const auto offsets = Tensor<A, D>::empty({slots});
    D::for_each(rows, 1, detail::MarkTargets{all.data() + first, is_target.mutable_data(), classes});
    const Ids so_far = cumsum(is_target, 0);
    D::for_each(classes, 1,
                detail::ChooseClasses<A>{all.data() + first, so_far.data(), chosen.mutable_data(),
                                         labels.mutable_data(), offsets.mutable_data(), rows, classes, slots});
    const auto part = groups == 1 ? inputs : inputs.slice(0, first, first + rows);
    total = total + linear_cross_entropy(part, embedding<A>(chosen, weight), labels, {.reduce = Reduce::kSum},
                                         slots, offsets);
  }
  return total / detail::count_targets<A>(all, kIgnored);
}

}  // namespace train
}  // namespace gradus
