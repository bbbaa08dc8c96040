#pragma once

// The optimiser's state for each parameter, and the batching of parameters for multi-tensor kernels.

#include <optional>
#include <span>
#include <vector>

#include "gradus/autograd/bf16_weights.hpp"
#include "gradus/kernels/update.hpp"
#include "gradus/nn/parameter.hpp"
#include "gradus/ops/math.hpp"
#include "gradus/ops/reduce.hpp"

namespace gradus::detail {

/// A parameter and its optimiser state: the first and second moments, and the step count.
template <std::floating_point P, Device D>
struct Slot {
  nn::Parameter<P, D> parameter;
  Tensor<P, D> first{}, second{};
  Tensor<Index, D> steps{};
  std::vector<Tensor<P, D>> states{};  // Of a user's rule
  /// If set, other processes update all but the rows [first, second), and the state covers only those.
  std::optional<std::pair<Index, Index>> own_rows{};
};

template <std::floating_point P, Device D>
nn::State<P, D> state_of(const Slot<P, D>& slot) {
  nn::State<P, D> all;
  if (slot.first.defined()) all.push_back({slot.parameter.name + ".first_moment", slot.first});
  if (slot.second.defined()) all.push_back({slot.parameter.name + ".second_moment", slot.second});
  for (std::size_t k = 0; k < slot.states.size(); ++k)
    all.push_back({slot.parameter.name + ".state" + std::to_string(k), slot.states[k]});
  if (slot.steps.defined()) all.push_back({slot.parameter.name + ".steps", slot.steps});
  return all;
}

template <std::floating_point P, Device D>
using Slots = std::vector<const Slot<P, D>*>;

template <std::floating_point P, Device D>
class Shards;

enum class Access { kReadGradients, kUpdate, kUpdateMatrices };

template <std::floating_point P, Device D>
UpdateEntry<P> update_entry(const Slot<P, D>& slot, Access access) {
  constexpr Index kFlatWidth = 2048;
  const auto &value = slot.parameter.value, &live = slot.parameter.live;
  UpdateEntry<P> entry{};
  entry.gradient = value.grad().data();
  entry.size = value.numel();
  entry.width = kFlatWidth;
  if (access == Access::kReadGradients) return entry;

  const auto [weights, bf16_copy] = open_for_update(value);
  entry.weights = weights;
  entry.bf16_copy = bf16_copy;
  entry.first = slot.first.defined() ? slot.first.mutable_data() : nullptr;
  if (!slot.states.empty()) entry.first = slot.states[0].mutable_data();
  entry.second = slot.second.defined() ? slot.second.mutable_data() : nullptr;
  entry.steps = slot.steps.defined() ? slot.steps.mutable_data() : nullptr;
  if (live.defined() && live.size(0) == value.size(0) && live.size(1) == 1) {
    entry.active_rows = live.data();
  } else if (live.defined()) {
    entry.active_columns = live.data();
  }
  entry.is_sparse = slot.parameter.is_sparse && value.rank() == 2;
  if (live.defined() || entry.is_sparse || access == Access::kUpdateMatrices)
    entry.width = larger(value.shape().product(1, value.rank()), 1);
  if (!slot.own_rows) return entry;

  const auto [first_row, end_row] = *slot.own_rows;
  const Index row_size = entry.size / value.size(0);
  entry.size = (end_row - first_row) * row_size;
  entry.weights += first_row * row_size;
  entry.gradient += first_row * row_size;
  if (entry.bf16_copy != nullptr) entry.bf16_copy += first_row * row_size;
  if (entry.active_rows != nullptr) entry.active_rows += first_row;
  return entry;
}

/// Calls action(batch, mean width of its rows) for the slots, at most `max_count` at a time.
template <std::floating_point P, Device D>
void for_each_batch(const Slots<P, D>& slots, Access access,
                    std::type_identity_t<FunctionRef<const UpdateBatch<P>&, Index>> action,
                    int max_count = UpdateBatch<P>::kCapacity) {
  for (auto next = slots.begin(); next != slots.end();) {
    UpdateBatch<P> batch{};
    Index elements = 0;
    for (; next != slots.end() && batch.count < max_count; ++next, ++batch.count) {
      const UpdateEntry<P>& entry = batch.entries[batch.count] = update_entry(**next, access);
      batch.first_rows[batch.count + 1] = batch.rows() + ceil_div(entry.size, entry.width);
      elements += entry.size;
    }
    action(batch, elements / larger(batch.rows(), 1));
  }
}

/// The Euclidean norm of all the slots' gradients together.
template <std::floating_point P, Device D>
Tensor<P, D> gradient_norm(const Slots<P, D>& slots) {
  const auto sum_of_squares = [&](const P* first_total) {
    auto total = zeros<P, D>({});
    for_each_batch(slots, Access::kReadGradients, [&](const UpdateBatch<P>& batch, Index width) {
      const auto squares = Tensor<P, D>::empty({batch.rows()});
      D::template rows<P>(batch.rows(), first_total == nullptr ? width : 1,
                          GradientSquares<P>{batch, squares.mutable_data(), first_total});
      map_into(total, Sum{}, total, wide_sum_to(squares, {}));
    });
    return total;
  };
  const auto first_total = sum_of_squares(nullptr);
  return map<P>("sqrt", RootOfSquares<P>{}, first_total, sum_of_squares(first_total.data()));
}

}  // namespace gradus::detail
