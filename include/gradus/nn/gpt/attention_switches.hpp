#pragma once

// What later families add to Llama's attention. Each step is the identity unless the config asks for it.

#include <vector>

#include "gradus/nn/gpt/positions.hpp"
#include "gradus/nn/gpt/previous_token.hpp"
#include "gradus/nn/norm.hpp"
#include "gradus/ops/fused/add_to_values.hpp"
#include "gradus/ops/fused/qk_norm.hpp"

namespace gradus::detail {

template <Floating T, Device D>
class AttentionSwitches : public nn::Module<T, D> {
 public:
  AttentionSwitches(const nn::GptConfig& config, Index layer, const nn::Init& init)
      : nn::Module<T, D>(init),
        kv_heads_(config.kv_heads),
        window_(config.window_of(layer)),
        eps_(config.norm_eps) {
    if (config.key_offset) offset_channels_ = slow_key_channels<Wide<T>, D>(config);
    if (config.value_embeddings)
      value_table_ = this->add_parameter(
          sparse_table<Wide<T>, D>("embed_values", config.vocab, kv_heads_ * config.head_dim()));
    if (config.qk_norm) {
      for (const char* name : {"q_norm", "k_norm"}) norms.emplace_back(config.head_dim(), init / name, eps_);
    }
  }

  static bool are_used_by(const nn::GptConfig& config) {
    return config.qk_norm || config.window > 0 || config.key_offset || config.value_embeddings;
  }

  Tensor<T, D> add_value_embeddings(Tensor<T, D> qkv, const nn::Positions<T, D>& positions) const {
    if (!value_table_.defined()) return qkv;
    return add_to_values(std::move(qkv), embedding<T>(positions.ids, value_table_));
  }

  Tensor<T, D> normalise_qk(const Tensor<T, D>& qkv) const {
    return norms.empty() ? qkv : qk_norm(qkv, kv_heads_, norms[0].weight, norms[1].weight, eps_);
  }

  Tensor<T, D> offset_keys(const Tensor<T, D>& qkv, const nn::Positions<T, D>& positions) const {
    if (!offset_channels_.defined()) return qkv;
    return shift_after(positions.cache != nullptr ? &positions.cache->last_qkv : nullptr, qkv, offset_channels_,
                       positions.follows);
  }

  AttentionOptions<T, D> with_window(AttentionOptions<T, D> options, Index keys) const {
    // A window that covers all keys is left out, so that a GPU can use its fused kernel.
    if (window_ > 0 && window_ < keys && (options.window == 0 || options.window > window_))
      options.window = window_;
    return options;
  }

  std::vector<nn::RmsNorm<T, D>> norms;  // The owner registers these, after its projections.

 private:
  Index kv_heads_, window_;
  double eps_;
  Tensor<Wide<T>, D> offset_channels_, value_table_;
};

}  // namespace gradus::detail
