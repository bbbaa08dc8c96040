#pragma once

// Gated activations. The input holds the gate values and then the up values, as one stacked product gives them.

#include <type_traits>

#include "gradus/kernels/activation.hpp"
#include "gradus/kernels/gated.hpp"
#include "gradus/ops/reduce.hpp"

namespace gradus {

/// How branches join: side by side, or added up.
enum class Combine { kConcat, kSum };

namespace detail {

template <std::floating_point A, Device D>
struct GatedForm {
  Tensor<A, D> (*activation)(const Tensor<A, D>&);
  Combine combine;
};

template <class Activation, Floating T, Device D>
Tensor<T, D> activate(const Tensor<T, D>& x) {
  return unary<Activation>("activation", x);
}

template <class Activation, Floating T, Device D>
Tensor<T, D> gate(const char* op, const Tensor<T, D>& gate_up, const Tensor<Wide<T>, D>& weights,
                  const Tensor<Wide<T>, D>& mask, Combine combine) {
  using A = Wide<T>;
  const Index rows = row_count(op, gate_up.shape()), branches = weights.defined() ? weights.size(-1) : 1;
  require(branches > 0 && gate_up.size(-1) % (2 * branches) == 0, op,
          "the last axis must split into gate and up for {} branches; got {}", branches, gate_up.shape());
  const Index hidden = gate_up.size(-1) / 2, width = hidden / branches;
  if (weights.defined())
    require(weights.shape() == gate_up.shape().with(-1, branches), op,
            "each row needs its branch weights; got {} for {}", weights.shape(), gate_up.shape());
  if (mask.defined())
    require(mask.shape() == Shape{branches, width}, op, "the mask must be [{}, {}]; got {}", branches, width,
            mask.shape());

  if (is_unfused())
    return forward_through<T>(GatedForm<A, D>{activate<Activation, A, D>, combine}, gate_up, weights, mask);
  const Saved saved_gate_up(dense(gate_up));
  const Saved saved_weights(dense(weights)), saved_mask(dense(mask));
  const auto layout = [=](const auto& values, const auto& factors, const auto& unit_mask) {
    return GatedLayout<T>{values->data(), data_or_null(*factors),  data_or_null(*unit_mask), branches,
                          width,          combine == Combine::kSum};
  };
  auto y = Tensor<T, D>::empty(gate_up.shape().with(-1, combine == Combine::kSum ? width : hidden));
  D::template rows<A>(rows, hidden,
                      Gated<Activation, T>{layout(saved_gate_up, saved_weights, saved_mask), y.mutable_data()});

  return record(op, std::move(y), inputs(gate_up, weights, mask),
                differentiable([=](const auto& dy, auto dgate_up, auto dweights, auto dmask) {
                  if (creates_graph())
                    return backward_through(GatedForm<A, D>{activate<Activation, A, D>, combine}, dy,
                                            Operand{dgate_up, *saved_gate_up}, Operand{dweights, *saved_weights},
                                            Operand{dmask, *saved_mask});
                  const auto grad_output = dense(dy);
                  auto grad_weights = dweights ? Tensor<A, D>::empty(dweights.shape()) : Tensor<A, D>{};
                  const GatedBackward<Activation, T> kernel{layout(saved_gate_up, saved_weights, saved_mask),
                                                            grad_output.data(), dgate_up.destination(),
                                                            dweights ? grad_weights.mutable_data() : nullptr};
                  if (dmask) {
                    dmask += rows_with_column_sums<A, D>(rows, hidden, kernel).reshape(dmask.shape());
                  } else {
                    D::template rows<A>(rows, hidden, kernel);
                  }
                  dweights += std::move(grad_weights);
                }));
}

/// Weighs, masks and combines the branches of [..., hidden] units, with basic ops.
template <std::floating_point A, Device D>
Tensor<A, D> combine_branches(Tensor<A, D> units, const Tensor<A, D>& weights, const Tensor<A, D>& mask,
                              Combine combine) {
  units = units.reshape(weights.shape().inserted(weights.rank(), units.size(-1) / weights.size(-1)));
  if (mask.defined()) units = units * mask;
  units = units * weights.unsqueeze(-1);  // [..., branches, width]
  return combine == Combine::kSum ? sum(units, -2) : units.flatten(-2);
}

}  // namespace detail

/// act(gate)·up: [..., 2·hidden] gives [..., hidden]. With Silu this is SwiGLU, and with Gelu it is GeGLU.
template <class Activation = Silu, Floating T, Device D>
Tensor<T, D> gated(const Tensor<T, D>& gate_up) {
  return detail::gate<Activation>("gated", gate_up, {}, {}, Combine::kConcat);
}

/// weights[i]·mask[i]·act(gate[i])·up[i] for each branch i, combined. The weights are [..., branches]. The mask is
/// [branches, width] or undefined; it may hold any real numbers, and has an ordinary gradient.
template <class Activation = Silu, Floating T, Device D>
Tensor<T, D> gated_branches(const Tensor<T, D>& gate_up, const Tensor<Wide<T>, D>& weights,
                            const std::type_identity_t<Tensor<Wide<T>, D>>& mask = {},
                            Combine combine = Combine::kConcat) {
  return detail::gate<Activation>("gated_branches", gate_up, weights, mask, combine);
}

namespace composed {

template <class Activation = Silu, Floating T, Device D>
Tensor<T, D> gated(const Tensor<T, D>& gate_up) {
  const Index hidden = gate_up.size(-1) / 2;
  return detail::activate<Activation>(gate_up.slice(-1, 0, hidden)) * gate_up.slice(-1, hidden, 2 * hidden);
}

template <class Activation = Silu, Floating T, Device D>
Tensor<T, D> gated_branches(const Tensor<T, D>& gate_up, const Tensor<Wide<T>, D>& weights,
                            const std::type_identity_t<Tensor<Wide<T>, D>>& mask = {},
                            Combine combine = Combine::kConcat) {
  return cast<T>(
      detail::combine_branches(composed::gated<Activation>(cast<Wide<T>>(gate_up)), weights, mask, combine));
}

}  // namespace composed

namespace detail {

template <std::floating_point A, Device D>
Tensor<A, D> compose(const GatedForm<A, D>& form, const std::vector<Tensor<A, D>>& x) {
  const Index hidden = x[0].size(-1) / 2;
  const auto units = form.activation(x[0].slice(-1, 0, hidden)) * x[0].slice(-1, hidden, 2 * hidden);
  return x[1].defined() ? combine_branches(units, x[1], x[2], form.combine) : units;
}

}  // namespace detail
}  // namespace gradus
