#pragma once

// Sends each token to the branches that it chose, and brings the results back.

#include <vector>

#include "gradus/ops/division.hpp"
#include "gradus/ops/extrema.hpp"

namespace gradus::detail {

/// y[row] = residual[row] + Σ_j x[picks[row, j]]
template <Floating T>
struct SumPickedRows {
  using Stored = T;
  const T* x;
  const Index* picks;  // [rows, count]
  const T* residual;   // Or null
  T* y;
  Index count, width;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    team.each(width, [&](auto at) {
      auto total = at.load(x + picks[row * count] * width);
      for (Index j = 1; j < count; ++j) total += at.load(x + picks[row * count + j] * width);
      at.store(y + row * width, residual == nullptr ? total : total + at.load(residual + row * width));
    });
  }
};

/// `pickers` lists for each row of x the rows of the result that pick it. So backward gathers too, and needs no
/// scatter.
template <Floating T, Device D>
Tensor<T, D> sum_picked_rows(const Tensor<T, D>& x, const Tensor<Index, D>& picks, const Tensor<Index, D>& pickers,
                             const Tensor<T, D>& residual = {}) {
  auto y = Tensor<T, D>::empty({picks.size(0), x.size(1)});
  D::template rows<Wide<T>>(y.size(0), y.size(1),
                            SumPickedRows<T>{dense(x).data(), picks.data(), data_or_null(dense(residual)),
                                             y.mutable_data(), picks.size(1), y.size(1)});
  return record(
      "dispatch", std::move(y), inputs(x, residual),
      differentiable([picks = Saved(picks), pickers = Saved(pickers)](const auto& dy, auto dx, auto dresidual) {
        if (dx) dx += sum_picked_rows(dy, *pickers, *picks);
        dresidual += dy;
      }));
}

/// Each token's `active` branches of largest α, with ties to the lower index. A choice gets a slot, and the slots
/// are sorted by branch. The host sorts them, so a GPU waits here and its step is not recorded as a graph.
template <std::floating_point A, Device D>
class Dispatch {
 public:
  /// α is [tokens, branches].
  Dispatch(const Tensor<A, D>& alpha, Index active)
      : sizes(static_cast<std::size_t>(alpha.size(1))),
        alpha_(alpha),
        branches_(topk_indices("dsmfn", alpha.detach(), active, 1, true)),
        chosen_(branches_.to_vector()) {
    for (const Index branch : chosen_) ++sizes[branch];
    std::vector<Index> next(sizes.size()), slots(chosen_.size()), choices(chosen_.size()), tokens(chosen_.size());
    for (std::size_t branch = 1; branch < sizes.size(); ++branch)
      next[branch] = next[branch - 1] + sizes[branch - 1];
    for (Index choice = 0; choice < std::ssize(chosen_); ++choice) {
      const Index slot = slots[choice] = next[chosen_[choice]]++;
      choices[slot] = choice;
      tokens[slot] = choice / active;
    }
    slots_ = Tensor<Index, D>::from(branches_.shape(), slots);
    choices_ = Tensor<Index, D>::from({slots_.numel(), 1}, choices);
    tokens_ = Tensor<Index, D>::from({slots_.numel(), 1}, tokens);
  }

  /// The chosen α, [tokens, active], rescaled to add up to `total`. A single one would then be a constant, which
  /// teaches the router nothing, so it is multiplied by the number of branches.
  Tensor<A, D> kept_weights(Index total) const {
    const auto kept = gather_lines("gather", alpha_, 1, branches_);
    return kept.size(1) == 1 ? kept * alpha_.size(1) : kept / sum(kept, 1, true) * total;
  }

  /// From [tokens, active] to [tokens, branches], with zeros for the branches that were not chosen.
  Tensor<A, D> by_branch(const Tensor<A, D>& kept) const {
    return scatter_lines("scatter", kept, 1, branches_, alpha_.shape());
  }

  /// From [tokens, active] to [slots, 1].
  Tensor<A, D> by_slot(const Tensor<A, D>& kept) const {
    return sum_picked_rows(kept.reshape(choices_.shape()), choices_, slots_.reshape(choices_.shape()));
  }

  /// From [tokens, width] to [slots, width].
  template <Floating T>
  Tensor<T, D> send(const Tensor<T, D>& x) const {
    return sum_picked_rows(x, tokens_, slots_);
  }

  /// From [slots, width] to each token's sum, [tokens, width].
  template <Floating T>
  Tensor<T, D> collect(const Tensor<T, D>& y, const Tensor<T, D>& residual = {}) const {
    return sum_picked_rows(y, slots_, tokens_, residual);
  }

  /// N·Σ_i f_i·P_i, where f_i is branch i's share of the choices and P_i its mean α. It is 1 if either is even.
  /// Only the tokens of `is_real` count, if that is defined.
  Tensor<A, D> imbalance(const Tensor<bool, D>& is_real) const {
    const Index tokens = alpha_.size(0), branches = alpha_.size(1), active = branches_.size(1);
    const std::vector<bool> counts = is_real.defined() ? is_real.to_vector() : std::vector<bool>(tokens, true);
    const Index counted = std::count(counts.begin(), counts.end(), true);
    std::vector<A> factors(sizes.size());
    for (Index choice = 0; choice < tokens * active; ++choice)
      factors[chosen_[choice]] += counts[choice / active] ? 1 : 0;
    for (A& factor : factors)
      factor = static_cast<A>(static_cast<double>(factor) * static_cast<double>(branches) /
                              static_cast<double>(larger(counted * active * counted, 1)));
    const auto alpha = is_real.defined() ? alpha_ * is_real.reshape({tokens, 1}) : alpha_;
    return sum(sum(alpha, 0) * Tensor<A, D>::from({branches}, factors));
  }

  std::vector<Index> sizes;  ///< The slots of each branch

 private:
  Tensor<A, D> alpha_;
  Tensor<Index, D> branches_, slots_;  // [tokens, active]
  Tensor<Index, D> choices_, tokens_;  // [slots, 1]
  std::vector<Index> chosen_;          // `branches_`, on the host
};

}  // namespace gradus::detail
