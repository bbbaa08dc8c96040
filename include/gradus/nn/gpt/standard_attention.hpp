#pragma once

// The attention variant "standard": SelfAttention, with two shortcuts that a derived layer could not rely on.

#include "gradus/nn/generate/key_ring.hpp"
#include "gradus/nn/self_attention.hpp"

namespace gradus::detail {

template <Floating T, Device D>
class StandardAttention final : public nn::SelfAttention<T, D> {
 public:
  StandardAttention(const nn::GptConfig& config, const nn::Variant& variant, const nn::Init& init)
      : nn::SelfAttention<T, D>(config, variant, init), window_(config.window_of(variant.layer())) {}

  /// The output projection adds the residual in the same pass.
  Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const nn::Positions<T, D>& positions,
                             const Tensor<T, D>& residual) override {
    return this->out_proj(this->joined_heads(x, positions), residual);
  }

 private:
  /// In a batch of sequences of different lengths, the keys are in a ring.
  Tensor<T, D> attend(const Tensor<T, D>& x, const Tensor<T, D>& qkv,
                      const nn::Positions<T, D>& positions) override {
    if (positions.cache != nullptr && positions.cache->ring) return positions.cache->ring->attend(qkv);
    if (positions.cache != nullptr) positions.cache->window = window_;
    return nn::SelfAttention<T, D>::attend(x, qkv, positions);
  }

  Index window_;
};

}  // namespace gradus::detail
