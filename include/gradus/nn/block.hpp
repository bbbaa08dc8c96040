#pragma once

// The transformer's body: a stack of blocks, each of which adds two branches to the residual stream.

#include <memory>
#include <vector>

#include "gradus/nn/gpt/pass.hpp"
#include "gradus/nn/gpt/registry.hpp"
#include "gradus/nn/norm.hpp"

namespace gradus::nn {

/// dropout(layer(norm(x))), where the layer is an Attention or an Ffn. x is [batch, time, dim].
template <class Layer, Floating T = typename Layer::value_type, Device D = typename Layer::device_type>
class Branch : public Module<T, D> {
 public:
  Branch(Norm<T, D> input_norm, std::shared_ptr<Layer> sublayer, Dropout<T, D> output_dropout, const Init& init)
      : Module<T, D>(init), norm(input_norm), layer(std::move(sublayer)), dropout_(output_dropout) {
    this->add(norm, layer, dropout_);
  }

  Tensor<T, D> operator()(const Tensor<T, D>& x, Pass<T, D>& pass) const { return pass.run(*this, x); }

  Tensor<T, D> forward(const Tensor<T, D>& x, Pass<T, D>& pass) const {
    const auto normalised = norm(x);
    const ModuleScope scope(layer->name());
    return dropout_(tap("output", pass.call(*layer, normalised, x)));
  }

  /// x + forward(x). If nothing comes between, the layer's last projection does the sum.
  Tensor<T, D> add_to(const Tensor<T, D>& x, Pass<T, D>& pass) const {
    const auto normalised = norm(x);
    const ModuleScope scope(layer->name());
    if (dropout_.probability() == 0 && !is_tapped<T, D>("output")) return pass.call(*layer, normalised, x, true);
    return x + dropout_(tap("output", pass.call(*layer, normalised, x)));
  }

  const Norm<T, D> norm;
  const std::shared_ptr<Layer> layer;

 private:
  Dropout<T, D> dropout_;
};

/// Attention mixes the positions, then the feedforward layer transforms each position on its own.
template <Floating T, Device D = Cpu>
class Block : public Module<T, D> {
 public:
  /// The config must be a resolved one. `index` is the block's place in the model.
  Block(const GptConfig& config, const Init& init, Index index = 0)
      : Module<T, D>(init),
        attention({config.is_gpt2(), config.dim, init / "input_layernorm", config.norm_eps},
                  make_attention<T, D>(config, init / "self_attn", index),
                  {config.dropout, init / "attention_dropout"}, init),
        ffn({config.is_gpt2(), config.dim, init / "post_attention_layernorm", config.norm_eps},
            make_ffn<T, D>(config, init / "mlp", index), {config.dropout, init / "ffn_dropout"}, init) {
    this->merge(attention);
    this->merge(ffn);
  }

  Tensor<T, D> operator()(const Tensor<T, D>& x, Pass<T, D>& pass) const { return pass.run(*this, x); }

  Tensor<T, D> forward(const Tensor<T, D>& x, Pass<T, D>& pass) const {
    const auto h = tap("middle", attention.add_to(x, pass));
    return tap("output", ffn.add_to(h, pass));
  }

  const Branch<Attention<T, D>> attention;
  const Branch<Ffn<T, D>> ffn;
};

/// All that lies between the embedding and the last norm. This is the variant "standard", and the base of others.
template <Floating T, Device D = Cpu>
class Stack : public Sublayer<T, D> {
 public:
  Stack(const GptConfig& config, const Variant& /*variant*/, const Init& init) : Sublayer<T, D>(init) {
    for (Index i = 0; i < config.layers; ++i) blocks.emplace_back(config, init / "layers" / i, i);
    this->add(blocks);
  }

  virtual Tensor<T, D> forward(Tensor<T, D> x, Pass<T, D>& pass) {  // [batch, time, dim]
    for (const auto& block : blocks) x = block(x, pass);
    return x;
  }

  std::vector<Block<T, D>> blocks;

 protected:
  /// Without blocks, for a stack that makes its own parts.
  explicit Stack(const Init& init) : Sublayer<T, D>(init) {}
};

}  // namespace gradus::nn
