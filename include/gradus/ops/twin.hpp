#pragma once

// A fused backward kernel cannot be differentiated. So when `grad` records a backward pass, a fused op hands its
// inputs to a twin that is made of basic ops. The twins are in derivatives/twins.hpp, and are called through
// pointers so that only programs which use `grad` compile them. They compute in the wide type.

#include <array>
#include <span>

#include "gradus/ops/summation.hpp"

namespace gradus::detail {

/// An input of a fused op. Its values may be left out if no gradient depends on them, as with a bias.
template <Floating T, Device D>
struct Operand {
  Grad<T, D> grad;
  Tensor<T, D> values{};
};

template <Floating T, Device D, class... Values>
Operand(Grad<T, D>, Values...) -> Operand<T, D>;

template <std::floating_point A, Device D>
struct TwinInput {
  Tensor<A, D> value;  // In the graph; undefined for a missing input
  bool is_wanted;
  Tensor<A, D> gradient{};
};

/// Fills in the gradients that are wanted. `Twin` holds the op's options.
template <class Twin, std::floating_point A, Device D>
inline void (*twin_backward)(const Twin&, const Tensor<A, D>& dy, std::span<TwinInput<A, D>>) = nullptr;

/// `values` as the tensor of this node.
template <Floating T, Device D>
Tensor<T, D> with_node(const Tensor<T, D>& values, const std::shared_ptr<Node>& node) {
  auto x = values.detach();
  Internals::node(x) = std::static_pointer_cast<GradNode<T, D>>(node);
  return x;
}

template <Floating T, Device D>
[[gnu::cold, gnu::noinline]] TwinInput<Wide<T>, D> as_twin_input(const Operand<T, D>& x) {
  const auto& node = Internals::source(x.grad);
  if (!node && !x.values.defined()) return {{}, false};
  const auto values = x.values.defined() ? x.values.detach().reshape(x.grad.shape()) : zeros<T, D>(x.grad.shape());
  return {cast<Wide<T>>(with_node(values, node)), static_cast<bool>(x.grad)};
}

template <Floating T, Device D>
[[gnu::cold, gnu::noinline]] void add_twin_gradient(const Operand<T, D>& x, const TwinInput<Wide<T>, D>& input) {
  if (input.gradient.defined()) x.grad += cast<T>(input.gradient);
}

template <class Twin, Floating T, Device D, Floating... In>
[[gnu::cold, gnu::noinline]] void backward_through(const Twin& twin, const Tensor<T, D>& dy,
                                                   const Operand<In, D>&... operands) {
  const auto run = twin_backward<Twin, Wide<T>, D>;
  require(run != nullptr, autograd_state().running_op,
          "it computes in {} on {}, unlike the outputs and inputs of `grad`; call enable_higher_derivatives for "
          "that type and device first",
          type_name<T>(), D::kName);
  std::array<TwinInput<Wide<T>, D>, sizeof...(In)> inputs{as_twin_input(operands)...};
  run(twin, cast<Wide<T>>(dy), inputs);
  const auto* input = inputs.data();
  (add_twin_gradient(operands, *input++), ...);
}

}  // namespace gradus::detail
