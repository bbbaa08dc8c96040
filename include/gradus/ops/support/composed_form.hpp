#pragma once

// A fused op has a composed form, made of basic ops: a struct of its options, and `compose` at the end of its file.
// That form runs for a higher derivative, since a fused backward kernel cannot be differentiated, and for
// check::composed_loss. It is called through pointers, so that only the programs which use those compile it.

#include <array>
#include <span>

#include "gradus/ops/support/summation.hpp"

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
struct FormInput {
  Tensor<A, D> value;  // In the graph; undefined for a missing input
  bool is_wanted;
  Tensor<A, D> gradient{};
};

/// Fills in the gradients that are wanted. `Form` holds the op's options.
template <class Form, std::floating_point A, Device D>
inline void (*composed_backward)(const Form&, const Tensor<A, D>& dy, std::span<FormInput<A, D>>) = nullptr;

template <class Form, std::floating_point A, Device D>
inline Tensor<A, D> (*composed_forward)(const Form&, const std::vector<Tensor<A, D>>&) = nullptr;

/// The op's result, while `is_unfused`.
template <Floating Out, class Form, Device D, Floating... In>
[[gnu::cold, gnu::noinline]] Tensor<Out, D> forward_through(const Form& form, const Tensor<In, D>&... x) {
  if constexpr (std::floating_point<Out> && (std::same_as<In, Out> && ...)) {
    if (const auto run = composed_forward<Form, Out, D>) return run(form, {x...});
  }
  fail("composed_loss", "every layer must compute in the model's own type, float or double");
}

/// `values` as the tensor of this node.
template <Floating T, Device D>
Tensor<T, D> with_node(const Tensor<T, D>& values, const std::shared_ptr<Node>& node) {
  auto x = values.detach();
  Internals::node(x) = std::static_pointer_cast<GradNode<T, D>>(node);
  return x;
}

template <Floating T, Device D>
[[gnu::cold, gnu::noinline]] FormInput<Wide<T>, D> as_form_input(const Operand<T, D>& x) {
  const auto& node = x.grad.source();
  if (!node && !x.values.defined()) return {{}, false};
  const auto values = x.values.defined() ? x.values.detach().reshape(x.grad.shape()) : zeros<T, D>(x.grad.shape());
  return {cast<Wide<T>>(with_node(values, node)), static_cast<bool>(x.grad)};
}

template <Floating T, Device D>
[[gnu::cold, gnu::noinline]] void add_form_gradient(const Operand<T, D>& x, const FormInput<Wide<T>, D>& input) {
  if (input.gradient.defined()) x.grad += cast<T>(input.gradient);
}

template <class Form, Floating T, Device D, Floating... In>
[[gnu::cold, gnu::noinline]] void backward_through(const Form& form, const Tensor<T, D>& dy,
                                                   const Operand<In, D>&... operands) {
  const auto run = composed_backward<Form, Wide<T>, D>;
  require(run != nullptr, autograd_state().running_op,
          "it computes in {} on {}, unlike the outputs and inputs of `grad`; call enable_higher_derivatives for "
          "that type and device first",
          type_name<T>(), D::kName);
  std::array<FormInput<Wide<T>, D>, sizeof...(In)> inputs{as_form_input(operands)...};
  run(form, cast<Wide<T>>(dy), inputs);
  const auto* input = inputs.data();
  (add_form_gradient(operands, *input++), ...);
}

}  // namespace gradus::detail
