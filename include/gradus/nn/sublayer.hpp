#pragma once

// The two interfaces of a transformer block. A variant derives from one of them, has a constructor
// `(const GptConfig&, const Variant&, const Init&)`, and is registered by name.

#include "gradus/nn/gpt_config.hpp"
#include "gradus/nn/module.hpp"
#include "gradus/nn/positions.hpp"
#include "gradus/nn/tap.hpp"
#include "gradus/nn/variant.hpp"

namespace gradus::nn {

/// How far training has come.
struct Progress {
  Index step;   ///< Updates so far
  Index steps;  ///< Updates in the whole run
};

template <Floating T, Device D>
class Sublayer : public Module<T, D> {
 public:
  using value_type = T;
  using device_type = D;

  explicit Sublayer(const Init& init) : Module<T, D>(init) {}
  Sublayer(const Sublayer&) = delete;
  Sublayer& operator=(const Sublayer&) = delete;
  virtual ~Sublayer() = default;

  /// Redefine this to declare options. They are kept in a saved model's config.json.
  static std::vector<Option> options() { return {}; }

  /// Runs before every update. A resumed run restores only tensors, so derive all else from `progress`.
  /// Returns true if later passes will do different work: other ops, shapes or plain numbers.
  virtual bool on_step(Progress /*progress*/) { return false; }

  /// Runs after the weights of a finished model were loaded, for inference or fine-tuning.
  virtual void on_load() {}

  /// A one-element loss from the latest forward pass, to be added in training; or undefined.
  virtual Tensor<Wide<T>, D> take_auxiliary_loss() { return {}; }

  /// The same, where some tokens were padding. `is_real` is [batch, time]. A loss over tokens overrides this too.
  virtual Tensor<Wide<T>, D> take_auxiliary_loss_over(const Tensor<bool, D>& /*is_real*/) {
    return take_auxiliary_loss();
  }
};

template <Floating T, Device D = Cpu>
class Ffn : public Sublayer<T, D> {
 public:
  using Sublayer<T, D>::Sublayer;

  /// The default hidden width. Redefine this to choose another.
  static Index usual_hidden(Index dim, const Variant& /*variant*/) { return 4 * dim; }

  /// x is the normalised input, [..., dim], and `stream` the residual stream that it came from.
  virtual Tensor<T, D> forward(const Tensor<T, D>& x, const Tensor<T, D>& stream) = 0;

  /// stream + forward(x, stream). Override it to fuse the sum into the last projection.
  virtual Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const Tensor<T, D>& stream) {
    return stream + forward(x, stream);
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
                                     const Tensor<T, D>& stream) {
    return stream + forward(x, positions);
  }
};

}  // namespace gradus::nn
