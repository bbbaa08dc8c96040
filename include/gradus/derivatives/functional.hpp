#pragma once

// Derivatives of a function at a point, as in torch.autograd.functional: vjp, jvp, hvp, jacobian and hessian.
// The point x is a tensor or a std::vector of them. f takes the same, and returns one tensor. The point need not
// need a gradient, and where f does not depend on it the derivative is zeros.

#include <vector>

#include "gradus/derivatives/grad.hpp"

namespace gradus {

struct FunctionalOptions {
  bool create_graph = false;  ///< Keep the results in the graph, so that they can be differentiated.
};

template <class Value, class Product>
struct ValueAndProduct {
  Value value;  ///< f(x)
  Product product;
};

namespace detail {

/// A tensor, or a std::vector of them.
template <class X>
concept Point = AnyTensor<X> || (Tensors<X> && std::same_as<X, std::vector<ItemOf<X>>>);

template <Point X, class Item>
auto shaped_as(std::vector<Item> list) {
  if constexpr (AnyTensor<X>) {
    return Item(list.front());
  } else {
    return list;
  }
}

/// f at new handles of x's values, so that only its argument counts as the variable.
template <class F, Point X>
struct Evaluation {
  Evaluation(const F& f, const X& x, FunctionalOptions options)
      : inputs(as_list(x)), keeps_graph(options.create_graph) {
    for (auto& input : inputs)
      input = keeps_graph && input.needs_grad() ? input.reshape(input.shape()) : input.detach().requires_grad();
    y = f(shaped_as<X>(inputs));
  }

  auto value() const { return keeps_graph ? y : y.detach(); }

  const GradMode recording{true};
  std::vector<ItemOf<X>> inputs;
  bool keeps_graph;
  std::invoke_result_t<const F&, const X&> y;
};

/// Σ grad_outputs·∂outputs/∂inputs, with zeros where there is no dependence.
template <AnyTensor Out, AnyTensor In>
std::vector<In> gradients_or_zeros(const char* op, const std::vector<Out>& outputs,
                                   const std::vector<Out>& grad_outputs, const std::vector<In>& inputs,
                                   bool create_graph) {
  require(outputs.size() == grad_outputs.size(), op, "v must have {} tensors; got {}", outputs.size(),
          grad_outputs.size());
  std::vector<Out> recorded, seeds;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    require(grad_outputs[i].shape() == outputs[i].shape(), op, "v must have the shape {}; got {}",
            outputs[i].shape(), grad_outputs[i].shape());
    if (!outputs[i].needs_grad()) continue;
    recorded.push_back(outputs[i]);
    seeds.push_back(grad_outputs[i]);
  }
  std::vector<In> gradients(inputs.size());
  if (!recorded.empty()) gradients = grad(recorded, inputs, {seeds, true, create_graph, true});
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(inputs[i]);
  }
  return gradients;
}

template <AnyTensor Out, AnyTensor In>
std::vector<In> recorded_gradient(const char* op, const Out& y, const std::vector<In>& inputs) {
  require(y.numel() == 1, op, "the function must return one element; got {}", y.shape());
  return gradients_or_zeros<Out>(op, {y}, {ones_like(y)}, inputs, true);
}

/// One backward pass for each element of y.
template <AnyTensor Out, AnyTensor In>
std::vector<In> jacobians(const Out& y, const std::vector<In>& inputs, bool create_graph) {
  std::vector<std::vector<In>> rows(inputs.size());
  for (Index element = 0; element < y.numel(); ++element) {
    const Out unit = zeros_like(y);
    unit.flatten()[element] = 1;
    const auto gradients = gradients_or_zeros<Out>("jacobian", {y}, {unit}, inputs, create_graph);
    for (std::size_t i = 0; i < inputs.size(); ++i) rows[i].push_back(gradients[i].flatten());
  }
  std::vector<In> all;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = y.shape();
    for (const Index size : inputs[i].shape()) shape.push_back(size);
    all.push_back(rows[i].empty() ? In::empty(shape) : cat(rows[i]).reshape(shape));
  }
  return all;
}

}  // namespace detail

/// f(x), and vᵀ·J, which is shaped like x.
template <detail::Point X, std::invocable<const X&> F, AnyTensor Y>
ValueAndProduct<Y, X> vjp(const F& f, const X& x, const Y& v, FunctionalOptions options = {}) {
  const detail::Evaluation at(f, x, options);
  return {at.value(),
          detail::shaped_as<X>(detail::gradients_or_zeros<Y>("vjp", {at.y}, {v}, at.inputs, options.create_graph))};
}

/// f(x), and J·v, which is shaped like f(x). uᵀ·J is linear in u, so a second backward pass transposes it.
template <detail::Point X, std::invocable<const X&> F, class Y = std::invoke_result_t<const F&, const X&>>
ValueAndProduct<Y, Y> jvp(const F& f, const X& x, const std::type_identity_t<X>& v,
                          FunctionalOptions options = {}) {
  const detail::Evaluation at(f, x, options);
  const Y u = zeros_like(at.y).requires_grad();
  const auto transposed = detail::gradients_or_zeros<Y>("jvp", {at.y}, {u}, at.inputs, true);
  return {at.value(), detail::gradients_or_zeros("jvp", transposed, detail::as_list(v), std::vector{u},
                                                 options.create_graph)[0]};
}

/// f(x), which has one element, and its Hessian times v.
template <detail::Point X, std::invocable<const X&> F, class Y = std::invoke_result_t<const F&, const X&>>
ValueAndProduct<Y, X> hvp(const F& f, const X& x, const std::type_identity_t<X>& v,
                          FunctionalOptions options = {}) {
  const detail::Evaluation at(f, x, options);
  const auto gradient = detail::recorded_gradient("hvp", at.y, at.inputs);
  return {at.value(), detail::shaped_as<X>(detail::gradients_or_zeros("hvp", gradient, detail::as_list(v),
                                                                      at.inputs, options.create_graph))};
}

/// [f's axes..., x's axes...], or one such for each tensor of x.
template <detail::Point X, std::invocable<const X&> F>
X jacobian(const F& f, const X& x, FunctionalOptions options = {}) {
  const detail::Evaluation at(f, x, options);
  return detail::shaped_as<X>(detail::jacobians(at.y, at.inputs, options.create_graph));
}

/// [x's axes..., x's axes...], or a block [i][j] for each two tensors of x.
template <detail::Point X, std::invocable<const X&> F>
auto hessian(const F& f, const X& x, FunctionalOptions options = {}) {
  const detail::Evaluation at(f, x, options);
  std::vector<X> blocks;
  for (const auto& gradient : detail::recorded_gradient("hessian", at.y, at.inputs))
    blocks.push_back(detail::shaped_as<X>(detail::jacobians(gradient, at.inputs, options.create_graph)));
  return detail::shaped_as<X>(blocks);
}

}  // namespace gradus
