#pragma once

// `grad` returns gradients in place of accumulating them, and can record them for derivatives of any order.

#include <optional>
#include <vector>

#include "gradus/derivatives/composed_forms.hpp"

namespace gradus {

template <Floating T, Device D = Cpu>
struct GradOptions {
  std::vector<Tensor<T, D>> grad_outputs{};  ///< One for each output. Outputs of one element need none.
  std::optional<bool> retain_graph{};        ///< By default, `create_graph`
  bool create_graph = false;                 ///< Record the gradients, so that they can be differentiated.
  bool allow_unused = false;  ///< An input that no output depends on gets an undefined tensor, and is no error.
};

namespace detail {

template <Floating Out, Device OutDevice, Floating In, Device InDevice>
std::vector<Tensor<In, InDevice>> checked_gradients(const std::vector<Tensor<Out, OutDevice>>& outputs,
                                                    const std::vector<Tensor<In, InDevice>>& inputs,
                                                    const GradOptions<Out, OutDevice>& options) {
  require(!outputs.empty() && !inputs.empty(), "grad", "there must be an output and an input; got {} and {}",
          outputs.size(), inputs.size());
  auto seeds = options.grad_outputs;
  require(seeds.empty() || seeds.size() == outputs.size(), "grad",
          "each of {} outputs needs its grad_output; got {}", outputs.size(), seeds.size());
  seeds.resize(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    require(outputs[i].needs_grad(), "grad",
            "output {} must need a gradient; got one that was made under NoGrad, is constant, or is a gradient "
            "without create_graph",
            i);
    require(seeds[i].defined() || outputs[i].numel() == 1, "grad",
            "without a grad_output, output {} must have one element; got {}", i, outputs[i].shape());
    if (!seeds[i].defined()) seeds[i] = ones_like(outputs[i]);
    require(seeds[i].shape() == outputs[i].shape(), "grad",
            "a grad_output must have its output's shape; got {} for {}", seeds[i].shape(), outputs[i].shape());
    if (!options.create_graph) seeds[i] = copy_as<Out>(seeds[i]);  // Backward may overwrite what it is given.
  }
  for (std::size_t i = 0; i < inputs.size(); ++i)
    require(inputs[i].needs_grad(), "grad",
            "input {} must need a gradient; call requires_grad() on it before you use it", i);

  enable_higher_derivatives<Out, OutDevice>();
  enable_higher_derivatives<In, InDevice>();
  auto gradients = partial_gradients(outputs, seeds, inputs,
                                     {options.retain_graph.value_or(options.create_graph), options.create_graph});
  for (std::size_t i = 0; i < inputs.size(); ++i)
    require(options.allow_unused || gradients[i].defined(), "grad",
            "no output depends on input {}; set allow_unused if that is meant", i);
  return gradients;
}

template <Floating T, Device D>
std::vector<Tensor<T, D>> as_list(const Tensor<T, D>& x) {
  return {x};
}

template <Floating T, Device D>
std::vector<Tensor<T, D>> as_list(const std::vector<Tensor<T, D>>& list) {
  return list;
}

/// A module's parameters.
template <class Parameter>
requires AnyTensor<decltype(Parameter::value)> auto as_list(const std::vector<Parameter>& parameters) {
  std::vector<decltype(Parameter::value)> list;
  list.reserve(parameters.size());
  for (const Parameter& parameter : parameters) list.push_back(parameter.value);
  return list;
}

/// One tensor, a vector of them, or a module's parameters.
template <class X>
concept Tensors = requires(const X& x) { as_list(x); };

template <Tensors X>
using ItemOf = typename decltype(as_list(std::declval<X>()))::value_type;

template <Tensors X>
using GradOptionsOf = GradOptions<typename ItemOf<X>::value_type, typename ItemOf<X>::device_type>;

}  // namespace detail

/// The gradient of the outputs' sum for each input, as a std::vector. No tensor's `grad()` changes. Either side is
/// a tensor, a list in braces or a std::vector, and the inputs may also be a module's `parameters()`.
template <detail::Tensors Outputs, detail::Tensors Inputs>
std::vector<detail::ItemOf<Inputs>> grad(const Outputs& outputs, const Inputs& inputs,
                                         const detail::GradOptionsOf<Outputs>& options = {}) {
  return detail::checked_gradients(detail::as_list(outputs), detail::as_list(inputs), options);
}

template <detail::Tensors Outputs, AnyTensor Input>
std::vector<Input> grad(const Outputs& outputs, std::initializer_list<Input> inputs,
                        const detail::GradOptionsOf<Outputs>& options = {}) {
  return grad(outputs, std::vector<Input>(inputs), options);
}

template <AnyTensor Output, detail::Tensors Inputs>
std::vector<detail::ItemOf<Inputs>> grad(std::initializer_list<Output> outputs, const Inputs& inputs,
                                         const detail::GradOptionsOf<Output>& options = {}) {
  return grad(std::vector<Output>(outputs), inputs, options);
}

template <AnyTensor Output, AnyTensor Input>
std::vector<Input> grad(std::initializer_list<Output> outputs, std::initializer_list<Input> inputs,
                        const detail::GradOptionsOf<Output>& options = {}) {
  return grad(std::vector<Output>(outputs), std::vector<Input>(inputs), options);
}

}  // namespace gradus
