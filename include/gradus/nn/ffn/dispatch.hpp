#pragma once

// Sends each token to the branches that it chose, and brings the results back.

#include "gradus/kernels/dispatch.hpp"
#include "gradus/ops/division.hpp"
#include "gradus/ops/extrema.hpp"
#include "gradus/ops/fused/grouped_linear.hpp"

namespace gradus::detail {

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
/// are sorted by branch. A GPU must not wait to learn how many each branch has, so there each branch is padded to
/// whole tiles of slots, and the number of tiles is the most that any choices could need.
template <std::floating_point A, Device D>
class Dispatch {
 public:
  /// α is [tokens, branches].
  Dispatch(const Tensor<A, D>& alpha, Index active)
      : alpha_(alpha), branches_(dense(topk_indices("dsmfn", alpha.detach(), active, 1, true))) {
    const Index choices = branches_.numel(), branches = alpha.size(1), share = ceil_div(choices, branches);
    // A tile has its own copy of the weights, so it is as small as it can be while that costs little.
    if (!D::kIsHost) tile_ = round_up(larger(share / 16, smaller(larger(share, 1), 1024)), 8);
    const Index slots = (choices + branches * (tile_ - 1)) / tile_ * tile_,
                tasks = ceil_div(choices, ChoiceSort::kPiece) * branches;
    const auto before = Ids::empty({tasks});
    sizes_ = Ids::empty({branches});
    starts_ = Ids::empty({branches + 1});
    slots_ = Ids::empty(branches_.shape());
    choices_ = full<Index, D>({slots, 1}, -1);
    tokens_ = full<Index, D>({slots, 1}, -1);
    const ChoiceSort sort{branches_.data(),
                          choices,
                          branches,
                          active,
                          tile_,
                          before.mutable_data(),
                          sizes_.mutable_data(),
                          starts_.mutable_data(),
                          slots_.mutable_data(),
                          choices_.mutable_data(),
                          tokens_.mutable_data()};
    D::for_each(tasks, ChoiceSort::kPiece, CountChoices{sort});
    D::for_each(branches, tasks / branches, AddUpPieces{sort});
    D::for_each(1, branches, AddUpBranches{sort});
    D::for_each(tasks, ChoiceSort::kPiece, PlaceChoices{sort});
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
    return sum_picked_rows(kept.reshape({-1, 1}), choices_, slots_.reshape({-1, 1}));
  }

  /// From [tokens, width] to [slots, width].
  template <Floating T>
  Tensor<T, D> send(const Tensor<T, D>& x) const {
    return sum_picked_rows(x, tokens_, slots_);
  }

  /// grouped_linear on [slots, in], with each branch as a group.
  template <Floating T>
  Tensor<T, D> multiply(const Tensor<T, D>& x, const Tensor<A, D>& weight) const {
    if constexpr (D::kIsHost) {
      return grouped_linear(x, weight, sizes_.to_vector());
    } else {
      const Index tiles = x.size(0) / tile_, parts = with_parts(weight).size(0), out = weight.size(-2),
                  in = weight.size(-1);
      const auto rows = Ids::empty({tiles, parts * out});
      D::for_each(rows.numel(), 1,
                  WeightRowsOfTiles{starts_.data(), rows.mutable_data(), tile_, parts, alpha_.size(1), out});
      const auto matrices = gather_rows<T>("dispatch", weight.reshape({-1, in}), rows, {tiles, parts * out, in});
      return matmul(x.reshape({tiles, tile_, in}), matrices.transpose()).reshape({x.size(0), parts * out});
    }
  }

  /// From [slots, width] to each token's sum, [tokens, width].
  template <Floating T>
  Tensor<T, D> collect(const Tensor<T, D>& y, const Tensor<T, D>& residual = {}) const {
    return sum_picked_rows(y, slots_, tokens_, residual);
  }

  /// N·Σ_i f_i·P_i, where f_i is branch i's share of the choices and P_i its mean α. It is 1 if either is even.
  /// Only the tokens of `is_real` count, if that is defined.
  Tensor<A, D> imbalance(const Tensor<bool, D>& is_real) const {
    const Index branches = alpha_.size(1);
    const auto is_counted = is_real.defined() ? cast<A>(is_real).reshape({-1, 1}) : Tensor<A, D>{};
    const auto counts =
        is_real.defined() ? sum(by_branch(ones<A, D>(branches_.shape())) * is_counted, 0) : cast<A>(sizes_);
    const auto factors = Tensor<A, D>::empty({branches});
    D::for_each(branches, branches,
                BalanceFactors<A>{counts.data(), factors.mutable_data(), branches, branches_.size(1)});
    return sum(sum(is_real.defined() ? alpha_ * is_counted : alpha_, 0) * factors);
  }

 private:
  using Ids = Tensor<Index, D>;

  Tensor<A, D> alpha_;
  Ids branches_, slots_;  // [tokens, active]
  Ids choices_, tokens_;  // [slots, 1], and -1 in padding
  Ids sizes_, starts_;    // Each branch's choices, and its first slot
  Index tile_ = 1;
};

}  // namespace gradus::detail
