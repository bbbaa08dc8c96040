#pragma once

// One transformer block, with pre-normalisation and residual connections.

#include <memory>

#include "gradus/autograd/recompute.hpp"
#include "gradus/nn/norm.hpp"
#include "gradus/nn/registry.hpp"

namespace gradus::nn {

/// Attention mixes the positions, then the feedforward layer transforms each position independently.
template <Floating T, Device D = Cpu>
class Block : public Module<T, D> {
 public:
  /// The config must be a resolved one.
  Block(const GptConfig& config, const Init& init, Index layer = 0)
      : Module<T, D>(init),
        attention_norm(config.is_gpt2(), config.dim, init / "input_layernorm", config.norm_eps),
        ffn_norm(config.is_gpt2(), config.dim, init / "post_attention_layernorm", config.norm_eps),
        attention(detail::variants<T, D>().attention.make(config.attention, config, init / "self_attn", layer)),
        ffn(detail::variants<T, D>().ffn.make(config.ffn, config, init / "mlp", layer)),
        attention_dropout_(config.dropout, init / "attention_dropout"),
        ffn_dropout_(config.dropout, init / "ffn_dropout") {
    this->add(attention_norm, *attention, ffn_norm, *ffn, attention_dropout_, ffn_dropout_);
    require(dynamic_cast<SelfAttention<T, D>*>(attention.get()) != nullptr ||
                !(config.qk_norm || config.window > 0 || config.key_offset || config.value_embeddings),
            "gpt",
            "qk_norm, window, key_offset and value_embeddings need an attention variant that derives from "
            "SelfAttention; got '{}'",
            config.attention);
  }

  Tensor<T, D> operator()(const Tensor<T, D>& x, const Positions<T, D>& positions) const {  // [batch, time, dim]
    const ModuleScope scope(this->name());
    const auto h = tap("middle", add_attention(attention_norm(x), positions, x));
    return tap("output", add_ffn(ffn_norm(h), h));
  }

  /// The sublayers' auxiliary losses from the latest pass, added up; or undefined. `is_real` is false at padding.
  Tensor<Wide<T>, D> take_auxiliary_loss(const Tensor<bool, D>& is_real = {}) const {
    const auto take = [&](Sublayer<T, D>& sublayer) {
      return is_real.defined() ? sublayer.take_auxiliary_loss_over(is_real) : sublayer.take_auxiliary_loss();
    };
    const auto first = take(*attention), second = take(*ffn);
    if (first.defined() && second.defined()) return first.reshape({}) + second.reshape({});
    const auto& loss = first.defined() ? first : second;
    return loss.defined() ? loss.reshape({}) : loss;
  }

  /// As the call operator, but keeping only x for backward.
  detail::WithExtra<T, D> recomputed(const Tensor<T, D>& x, const Positions<T, D>& positions,
                                     bool takes_loss) const {
    std::vector<Tensor<Index, D>> counters;
    for (const auto& entry : this->state()) {
      if (entry.value.index() == 1) counters.push_back(std::get<1>(entry.value));
    }
    const auto run = [block = *this, positions, takes_loss](const Tensor<T, D>& input) {
      return detail::WithExtra<T, D>{block(input, positions), takes_loss
                                                                  ? block.take_auxiliary_loss(positions.is_real)
                                                                  : Tensor<Wide<T>, D>{}};
    };
    return detail::recompute_with_extra<T, D>(run, x, counters);
  }

  const Norm<T, D> attention_norm, ffn_norm;
  const std::shared_ptr<Attention<T, D>> attention;
  const std::shared_ptr<Ffn<T, D>> ffn;

 private:
  Tensor<T, D> add_attention(const Tensor<T, D>& x, const Positions<T, D>& positions,
                             const Tensor<T, D>& stream) const {
    const ModuleScope scope(attention->name());
    const bool fuses = attention_dropout_.probability() == 0 && !is_tapped<T, D>("output");
    if (fuses) return attention->add_to_stream(x, positions, stream);
    return stream + attention_dropout_(tap("output", attention->forward(x, positions)));
  }

  Tensor<T, D> add_ffn(const Tensor<T, D>& x, const Tensor<T, D>& stream) const {
    const ModuleScope scope(ffn->name());
    const bool fuses = ffn_dropout_.probability() == 0 && !is_tapped<T, D>("output");
    if (fuses) return ffn->add_to_stream(x, stream);
    return stream + ffn_dropout_(tap("output", ffn->forward(x, stream)));
  }

  Dropout<T, D> attention_dropout_, ffn_dropout_;
};

}  // namespace gradus::nn
