#pragma once

// The standard self-attention layer.

#include <optional>
#include <tuple>

#include "gradus/nn/dropout.hpp"
#include "gradus/nn/linear.hpp"
#include "gradus/nn/lookback.hpp"
#include "gradus/nn/norm.hpp"
#include "gradus/nn/sublayer.hpp"
#include "gradus/ops/add_to_values.hpp"
#include "gradus/ops/attention.hpp"
#include "gradus/ops/qk_norm.hpp"
#include "gradus/ops/rope.hpp"

namespace gradus::nn {

/// Causal multi-head attention with grouped queries, registered as "standard". For a mask or a bias, derive from
/// it and override `attention_options`.
template <Floating T, Device D = Cpu>
class SelfAttention : public Attention<T, D> {
 public:
  SelfAttention(const GptConfig& config, const Variant& variant, const Init& init)
      : Attention<T, D>(init),
        heads(config.heads),
        kv_heads(config.kv_heads),
        head_dim(config.head_dim()),
        qkv_(config.dim,
             {{heads * head_dim, init / "q_proj"},
              {kv_heads * head_dim, init / "k_proj"},
              {kv_heads * head_dim, init / "v_proj"}},
             {.bias = config.is_gpt2() || config.qkv_bias, .deviation = config.init_deviation}),
        out_(heads * head_dim, config.dim, init / "o_proj",
             {.bias = config.is_gpt2() || config.out_bias, .deviation = config.residual_deviation()}),
        dropout_(config.dropout, init / "dropout"),
        window_(config.window_of(variant.layer())),
        norm_eps_(config.norm_eps) {
    this->add(qkv_.parts[0], qkv_.parts[1], qkv_.parts[2], out_, dropout_);
    if (config.key_offset) offset_channels_ = detail::slow_key_channels<Wide<T>, D>(config);
    if (config.value_embeddings)
      value_table_ =
          this->add_parameter(detail::sparse_table<Wide<T>, D>("embed_values", config.vocab, kv_heads * head_dim));
    if (!config.qk_norm) return;
    this->add(q_norm_.emplace(head_dim, init / "q_norm", config.norm_eps),
              k_norm_.emplace(head_dim, init / "k_norm", config.norm_eps));
  }

  Tensor<T, D> forward(const Tensor<T, D>& x, const Positions<T, D>& positions) final {
    return add_to_stream(x, positions, {});
  }

  Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const Positions<T, D>& positions,
                             const Tensor<T, D>& stream) final {
    auto qkv = qkv_(x);
    if (value_table_.defined())
      qkv = detail::add_to_values(std::move(qkv), embedding<T>(positions.ids, value_table_));
    qkv = qkv.reshape({x.size(0), x.size(1), heads + 2 * kv_heads, head_dim});
    if (q_norm_ && k_norm_) qkv = qk_norm(qkv, kv_heads, q_norm_->weight, k_norm_->weight, norm_eps_);
    if (uses_rope && positions.rope.defined()) qkv = rope(qkv, positions.rope, heads + kv_heads);
    if (offset_channels_.defined())
      qkv = detail::shift_after(positions.cache != nullptr ? &positions.cache->last_qkv : nullptr, qkv,
                                offset_channels_, positions.follows);
    const Running running(positions);
    return out_(tap("heads", attend(qkv, positions.cache)).flatten(2), stream);
  }

  const Index heads, kv_heads, head_dim;

 protected:
  bool uses_rope = true;  ///< A derived layer's constructor may switch it off.

  /// `attention_options`, within the config's window, and with the running pass's padding and other documents
  /// hidden. For use inside `attend`.
  AttentionOptions<T, D> restricted_options(Index queries, Index keys) {
    auto options = attention_options(queries, keys);
    // One that hides nothing would only keep a GPU from its fused kernel.
    if (window_ > 0 && window_ < keys && (options.window == 0 || options.window > window_))
      options.window = window_;
    return Running::positions() == nullptr ? options : Running::positions()->restricted(options);
  }

  /// The queries are the last of the keys' positions; there are fewer of them only during generation.
  virtual AttentionOptions<T, D> attention_options(Index /*queries*/, Index /*keys*/) {
    return {.causal = true, .dropout = dropout_.probability(), .rng = dropout_.rng};
  }

  /// [batch, time, heads + 2·kv_heads, head_dim] gives [batch, time, heads, head_dim].
  virtual Tensor<T, D> attend(const Tensor<T, D>& qkv, LayerCache<T, D>* cache) {
    const Index time = qkv.size(1);
    const bool exposes_weights = is_tapped<T, D>("weights");
    if (cache == nullptr && !exposes_weights)
      return packed_attention(qkv, kv_heads, restricted_options(time, time));
    auto [q, k, v] = unpack_qkv(qkv, kv_heads);
    if (cache != nullptr) std::tie(k, v) = cache->append(k, v);
    const auto options = restricted_options(time, k.size(2));
    return (exposes_weights ? attend_unfused(q, k, v, options) : attention(q, k, v, options)).transpose(1, 2);
  }

 private:
  /// Threads may share a layer, so its running pass belongs to the thread.
  struct Running {
    const Positions<T, D>* before;

    explicit Running(const Positions<T, D>& now) : before(std::exchange(positions(), &now)) {}
    ~Running() { positions() = before; }

    static const Positions<T, D>*& positions() {
      thread_local const Positions<T, D>* current = nullptr;
      return current;
    }
  };

  /// The fused op never materialises the attention weights, so capturing them needs the composed one.
  static Tensor<T, D> attend_unfused(const Tensor<T, D>& q, const Tensor<T, D>& k, const Tensor<T, D>& v,
                                     const AttentionOptions<T, D>& o) {
    const auto wide = [](const Tensor<T, D>& x) { return x.defined() ? cast<Wide<T>>(x) : Tensor<Wide<T>, D>{}; };
    auto options = detail::without_bias<Wide<T>>(o);
    options.bias = wide(o.bias);
    return cast<T>(detail::Taps<Wide<T>, D>::current()->attend(wide(q), wide(k), wide(v), options));
  }

  StackedLinear<T, D> qkv_;
  Linear<T, D> out_;
  std::optional<RmsNorm<T, D>> q_norm_, k_norm_;
  Dropout<T, D> dropout_;
  Index window_;
  double norm_eps_;
  Tensor<Wide<T>, D> offset_channels_, value_table_;
};

}  // namespace gradus::nn
