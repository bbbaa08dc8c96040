#pragma once

// The standard self-attention layer.

#include <tuple>

#include "gradus/nn/dropout.hpp"
#include "gradus/nn/gpt/attention_switches.hpp"
#include "gradus/nn/gpt/sublayer.hpp"
#include "gradus/nn/linear.hpp"
#include "gradus/ops/fused/attention.hpp"
#include "gradus/ops/fused/rope.hpp"

namespace gradus::nn {

/// Causal multi-head attention with grouped queries. Queries, keys and values travel together, as one tensor `qkv`
/// of [batch, time, heads + 2·kv_heads, head_dim].
template <Floating T, Device D = Cpu>
class SelfAttention : public Attention<T, D> {
 public:
  SelfAttention(const GptConfig& config, const Variant& variant, const Init& init)
      : Attention<T, D>(init),
        heads(config.heads),
        kv_heads(config.kv_heads),
        head_dim(config.head_dim()),
        qkv_proj(config.dim,
                 {{heads * head_dim, init / "q_proj"},
                  {kv_heads * head_dim, init / "k_proj"},
                  {kv_heads * head_dim, init / "v_proj"}},
                 {.bias = config.is_gpt2() || config.qkv_bias, .deviation = config.init_deviation}),
        out_proj(heads * head_dim, config.dim, init / "o_proj",
                 {.bias = config.is_gpt2() || config.out_bias, .deviation = config.residual_deviation()}),
        dropout_(config.dropout, init / "dropout"),
        switches_(config, variant.layer(), init) {
    this->merge(switches_);
    this->add(qkv_proj, out_proj, dropout_, switches_.norms);
  }

  Tensor<T, D> forward(const Tensor<T, D>& x, const Positions<T, D>& positions) override {
    return out_proj(joined_heads(x, positions));
  }

  const Index heads, kv_heads, head_dim;

 protected:
  /// [batch, time, dim] gives [batch, time, heads·head_dim].
  Tensor<T, D> joined_heads(const Tensor<T, D>& x, const Positions<T, D>& positions) {
    const auto qkv = rotate(project(x, positions), positions);
    return tap("heads", attend(x, qkv, positions)).flatten(2);
  }

  Tensor<T, D> project(const Tensor<T, D>& x, const Positions<T, D>& positions) const {
    const auto qkv = switches_.add_value_embeddings(qkv_proj(x), positions);
    return switches_.normalise_qk(qkv.reshape({x.size(0), x.size(1), heads + 2 * kv_heads, head_dim}));
  }

  /// RoPE turns each query and key by its position, so that their product depends on their distance.
  Tensor<T, D> rotate(Tensor<T, D> qkv, const Positions<T, D>& positions) const {
    if (uses_rope && positions.rope.defined()) qkv = rope(std::move(qkv), positions.rope, heads + kv_heads);
    return switches_.offset_keys(qkv, positions);
  }

  /// softmax(q·kᵀ/√head_dim)·v for each head: [batch, time, heads, head_dim]. A derived layer may also read x.
  virtual Tensor<T, D> attend(const Tensor<T, D>& /*x*/, const Tensor<T, D>& qkv,
                              const Positions<T, D>& positions) {
    const Index time = qkv.size(1);
    if (positions.cache == nullptr && !is_tapped<T, D>("weights"))
      return packed_attention(qkv, kv_heads, options_for(positions, time, time));
    auto [q, k, v] = unpack_qkv(qkv, kv_heads);  // [batch, heads or kv_heads, time, head_dim]
    if (positions.cache != nullptr) std::tie(k, v) = positions.cache->append(k, v);
    return tapped_attention(q, k, v, options_for(positions, time, k.size(2))).transpose(1, 2);
  }

  /// Override it for a mask or a bias. During generation, the queries are only the last of the keys' positions.
  virtual AttentionOptions<T, D> attention_options(Index /*queries*/, Index /*keys*/) {
    return {.causal = true, .dropout = dropout_.probability(), .rng = dropout_.rng};
  }

  /// `attention_options`, within the config's window, and with padding and other documents hidden.
  AttentionOptions<T, D> options_for(const Positions<T, D>& positions, Index queries, Index keys) {
    return positions.restricted(switches_.with_window(attention_options(queries, keys), keys));
  }

  bool uses_rope = true;
  const StackedLinear<T, D> qkv_proj;
  const Linear<T, D> out_proj;

 private:
  Dropout<T, D> dropout_;
  detail::AttentionSwitches<T, D> switches_;
};

}  // namespace gradus::nn
