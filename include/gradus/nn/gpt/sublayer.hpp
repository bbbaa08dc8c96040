#pragma once

// The interfaces of a GPT's variants. A variant derives from one of them, has a constructor
// `(const GptConfig&, const Variant&, const Init&)`, and is registered by name.

#include "gradus/nn/gpt/config.hpp"
#include "gradus/nn/gpt/positions.hpp"
#include "gradus/nn/module.hpp"
#include "gradus/nn/tap.hpp"
#include "gradus/nn/variant.hpp"

namespace gradus::nn {

/// How far training has come.
struct Progress {
  Index step;   ///< Updates so far
  Index steps;  ///< Updates in the whole run
};

}  // namespace gradus::nn

namespace gradus::detail {

/// The model calls these on every sublayer in it, however deeply that is nested.
template <std::floating_point P, Device D>
class LayerHooks {
 public:
  virtual ~LayerHooks() = default;

  /// Runs before every update. A resumed run restores only tensors, so derive all else from `progress`.
  /// Returns true if later passes will do different work: other ops, shapes or plain numbers.
  virtual bool on_step(nn::Progress /*progress*/) { return false; }

  /// Runs after the weights of a finished model were loaded, for inference or fine-tuning.
  virtual void on_load() {}

  /// A one-element loss from the latest forward pass, to be added in training; or undefined.
  virtual Tensor<P, D> take_auxiliary_loss() { return {}; }

  /// The same, where some tokens were padding. `is_real` is [batch, time]. A loss over tokens overrides this too.
  virtual Tensor<P, D> take_auxiliary_loss_over(const Tensor<bool, D>& /*is_real*/) {
    return take_auxiliary_loss();
  }
};

/// The module, if it is a sublayer, and then those inside it.
template <std::floating_point P, Device D>
std::vector<LayerHooks<P, D>*> sublayers_of(const nn::ModuleOf<P, D>& module) {
  std::vector<LayerHooks<P, D>*> all;
  ModuleInternals::visit(module, [&](auto& members, const std::string& /*prefix*/) {
    if (members.hooks != nullptr) all.push_back(members.hooks);
  });
  return all;
}

}  // namespace gradus::detail

namespace gradus::nn {

template <Floating T, Device D>
class Sublayer : public Module<T, D>, public detail::LayerHooks<Wide<T>, D> {
 public:
  using value_type = T;
  using device_type = D;

  explicit Sublayer(const Init& init) : Module<T, D>(init) { detail::ModuleInternals::members(*this).hooks = this; }
  Sublayer(const Sublayer&) = delete;
  Sublayer& operator=(const Sublayer&) = delete;
  ~Sublayer() override { detail::ModuleInternals::members(*this).hooks = nullptr; }

  /// Redefine this to declare options. They are kept in a saved model's config.json.
  static std::vector<Option> options() { return {}; }
};

template <Floating T, Device D = Cpu>
class Ffn : public Sublayer<T, D> {
 public:
  using Sublayer<T, D>::Sublayer;

  /// The default hidden width. Redefine this to choose another.
  static Index usual_hidden(Index dim, const Variant& /*variant*/) { return 4 * dim; }

  /// x is the normalised input, [..., dim], and `residual` the residual stream that it came from.
  virtual Tensor<T, D> forward(const Tensor<T, D>& x, const Tensor<T, D>& residual) = 0;

  /// residual + forward(x, residual). Override it to fuse the sum into the last projection.
  virtual Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const Tensor<T, D>& residual) {
    return residual + forward(x, residual);
  }

  Tensor<T, D> operator()(const Tensor<T, D>& x) { return forward(x, x); }
};

template <Floating T, Device D = Cpu>
class Attention : public Sublayer<T, D> {
 public:
  using Sublayer<T, D>::Sublayer;

  /// x is [batch, time, dim].
  virtual Tensor<T, D> forward(const Tensor<T, D>& x, const Positions<T, D>& positions) = 0;

  virtual Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const Positions<T, D>& positions,
                                     const Tensor<T, D>& residual) {
    return residual + forward(x, positions);
  }
};

}  // namespace gradus::nn
