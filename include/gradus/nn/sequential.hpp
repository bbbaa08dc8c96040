#pragma once

// Sequential, and the activation functions as layers.

#include <functional>
#include <vector>

#include "gradus/nn/module.hpp"
#include "gradus/ops/activation.hpp"
#include "gradus/ops/math.hpp"

namespace gradus::nn {

/// Modules and plain functions, applied in turn. A module's parameters are named by its position: "0.weight".
template <Floating T, Device D = Cpu>
class Sequential : public Module<T, D> {
 public:
  template <std::invocable<Tensor<T, D>>... Layers>
  explicit Sequential(const Layers&... layers) {
    (push_back(layers), ...);
  }

  /// With a name, as a part of another module.
  template <std::invocable<Tensor<T, D>>... Layers>
  explicit Sequential(const Init& init, const Layers&... layers) : Module<T, D>(init) {
    (push_back(layers), ...);
  }

  template <std::invocable<Tensor<T, D>> Layer>
  void push_back(const Layer& layer) {
    if constexpr (std::derived_from<Layer, Module<T, D>>) this->add_as(std::to_string(layers_->size()), layer);
    layers_->emplace_back(layer);
  }

  Tensor<T, D> operator()(Tensor<T, D> x) const {
    for (const auto& layer : *layers_) x = layer(x);
    return x;
  }

 private:
  using Functions = std::vector<std::function<Tensor<T, D>(const Tensor<T, D>&)>>;
  std::shared_ptr<Functions> layers_ = std::make_shared<Functions>();
};

// Activations as layers.
struct ReLU {
  auto operator()(const AnyTensor auto& x) const { return relu(x); }
};
struct GELU {
  auto operator()(const AnyTensor auto& x) const { return gelu(x); }
};
struct SiLU {
  auto operator()(const AnyTensor auto& x) const { return silu(x); }
};
struct Tanh {
  auto operator()(const AnyTensor auto& x) const { return tanh(x); }
};
struct Sigmoid {
  auto operator()(const AnyTensor auto& x) const { return sigmoid(x); }
};

}  // namespace gradus::nn
