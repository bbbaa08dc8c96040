#pragma once

// Runs a module with other weights in place of its parameters, as torch.func.functional_call does.

#include <vector>

#include "gradus/nn/module.hpp"

namespace gradus::nn {

/// The tensors of `parameters()`, in that order.
template <std::floating_point P, Device D>
std::vector<Tensor<P, D>> weights_of(const ModuleOf<P, D>& module) {
  std::vector<Tensor<P, D>> weights;
  for (const auto& parameter : module.parameters()) weights.push_back(parameter.value);
  return weights;
}

/// Returns `call()`, during which the module computes with `weights`, one for each of its parameters. Gradients
/// flow to them, so they may be results of ops. No other thread may use the module meanwhile.
template <std::floating_point P, Device D, std::invocable Call>
auto with_weights(const ModuleOf<P, D>& module, std::vector<Tensor<P, D>> weights, Call call) {
  using detail::Internals;
  const auto parameters = module.parameters();
  require(weights.size() == parameters.size(), "functional_call", "the module has {} parameters; got {} weights",
          parameters.size(), weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    require(weights[i].shape() == parameters[i].value.shape(), "functional_call", "'{}' must be {}; got {}",
            parameters[i].name, parameters[i].value.shape(), weights[i].shape());
    weights[i] = weights[i].reshape(weights[i].shape());  // A new handle, since this may be one of the parameters.
  }
  struct Substitutions {
    const Parameters<P, D>& parameters;
    std::vector<Tensor<P, D>> before{};
    ~Substitutions() {
      for (std::size_t i = 0; i < before.size(); ++i) Internals::restore(parameters[i].value, before[i]);
    }
  } made{parameters};
  for (std::size_t i = 0; i < weights.size(); ++i)
    made.before.push_back(Internals::substitute(parameters[i].value, weights[i]));
  return call();
}

/// module(arguments...), with these weights.
template <class AnyModule, AnyTensor Weight, class... Arguments>
auto functional_call(const AnyModule& module, const std::vector<Weight>& weights, const Arguments&... arguments) {
  return with_weights(module, weights, [&] { return module(arguments...); });
}

}  // namespace gradus::nn
