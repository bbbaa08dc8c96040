#pragma once

#include "gradus/nn/dropout.hpp"
#include "gradus/nn/linear.hpp"
#include "gradus/nn/sublayer.hpp"
#include "gradus/ops/attention.hpp"
#include "gradus/ops/rope.hpp"

namespace gradus::nn {

/// Causal multi-head attention with grouped queries, registered as "standard". For a mask or a bias, derive from it
/// and override `attention_options`.
template <Floating T, Device D = Cpu>
class SelfAttention : public Attention<T, D> {
 public:
  SelfAttention(const GptConfig& config, const Variant& /*variant*/, const Init& init)
      : Attention<T, D>(init),
        heads(config.heads),
        kv_heads(config.kv_heads),
        head_dim(config.head_dim()),
        qkv_(config.dim,
             {{config.dim, init / "q_proj"},
              {kv_heads * head_dim, init / "k_proj"},
              {kv_heads * head_dim, init / "v_proj"}},
             {.bias = config.is_gpt2(), .deviation = config.init_deviation}),
        out_(config.dim, config.dim, init / "o_proj",
             {.bias = config.is_gpt2(), .deviation = config.residual_deviation()}),
        dropout_(config.dropout, init / "dropout") {
    this->add(qkv_.parts[0], qkv_.parts[1], qkv_.parts[2], out_, dropout_);
  }

  Tensor<T, D> forward(const Tensor<T, D>& x, const Positions<T, D>& positions) final {
    return add_to_stream(x, positions, {});
  }

  Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const Positions<T, D>& positions,
                             const Tensor<T, D>& stream) final {
    auto qkv = qkv_(x).reshape({x.size(0), x.size(1), heads + 2 * kv_heads, head_dim});
    if (positions.rope.defined()) qkv = rope(qkv, positions.rope, heads + kv_heads);
    return out_(attend(qkv, positions.cache).flatten(2), stream);
  }

  const Index heads, kv_heads, head_dim;

 protected:
  /// The queries are the last of the keys' positions; there are fewer of them only during generation.
  virtual AttentionOptions<T, D> attention_options(Index /*queries*/, Index /*keys*/) {
    return {.causal = true, .dropout = dropout_.probability(), .rng = dropout_.rng};
  }

  /// [batch, time, heads + 2·kv_heads, head_dim] gives [batch, time, heads, head_dim].
  virtual Tensor<T, D> attend(const Tensor<T, D>& qkv, LayerCache<T, D>* cache) {
    const Index time = qkv.size(1);
    if (cache == nullptr) return packed_attention(qkv, kv_heads, attention_options(time, time));
    const auto [q, k, v] = unpack_qkv(qkv, kv_heads);
    const auto [keys, values] = cache->append(k, v);
    return attention(q, keys, values, attention_options(time, keys.size(2))).transpose(1, 2);
  }

 private:
  StackedLinear<T, D> qkv_;
  Linear<T, D> out_;
  Dropout<T, D> dropout_;
};

}  // namespace gradus::nn
