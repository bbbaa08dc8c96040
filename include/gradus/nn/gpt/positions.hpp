#pragma once

// What an attention layer knows about its tokens beside their values: their positions, padding and documents.

#include <memory>

#include "gradus/nn/generate/kv_cache.hpp"
#include "gradus/ops/fused/attention.hpp"

namespace gradus {
namespace detail {

/// Limits on what a token may see. The flags show a variant that has ignored one.
template <Device D>
struct TokenMasks {
  Tensor<bool, D> attention_mask{};
  Tensor<Index, D> document_starts{};
  bool mask_was_read = false, starts_were_read = false;

  void require_read_by(const std::string& layer) {
    require(std::exchange(mask_was_read, false) || !attention_mask.defined(), "gpt",
            "the attention layer {} ignores the padding mask; have it use positions.restricted or "
            "positions.attention_mask",
            layer);
    require(std::exchange(starts_were_read, false) || !document_starts.defined(), "gpt",
            "the attention layer {} ignores documents; have it use positions.restricted or "
            "positions.document_starts",
            layer);
  }
};

}  // namespace detail

namespace nn {

/// If there is a padding mask or there are documents, a variant must take them from here, or the model throws.
template <Floating T, Device D = Cpu>
struct Positions {
  /// The rows of the RoPE table for these tokens, for `rope`; undefined in the GPT-2 layout.
  Tensor<Wide<T>, D> rope{};
  LayerCache<T, D>* cache = nullptr;  ///< The earlier tokens, during generation.
  std::shared_ptr<detail::TokenMasks<D>> masks{};
  Tensor<Index, D> ids{};  ///< [batch, time]; undefined if the model was given embeddings
  /// [batch, time], for token_shift; undefined unless the model reads the previous token, and there is padding or a
  /// document.
  Tensor<bool, D> follows{};
  Tensor<bool, D> is_real{};  ///< [batch, time], false at padding; or undefined

  /// [batch, keys], false at padding; or undefined.
  Tensor<bool, D> attention_mask() const {
    if (!masks) return {};
    masks->mask_was_read = true;
    return masks->attention_mask;
  }

  /// [batch, time]: where each token's document starts; or undefined.
  Tensor<Index, D> document_starts() const {
    if (!masks) return {};
    masks->starts_were_read = true;
    return masks->document_starts;
  }

  /// The options, with the padding and the other documents hidden too.
  AttentionOptions<T, D> restricted(AttentionOptions<T, D> options) const {
    if (const auto real = attention_mask(); real.defined()) {
      const auto by_key = real.unsqueeze(1).unsqueeze(1);
      options.mask = options.mask.defined() ? options.mask & by_key : by_key;
    }
    if (const auto starts = document_starts(); starts.defined()) {
      require(options.causal || options.causal_upper_left, "gpt", "documents need causal attention");
      options.first_key = options.first_key.defined() ? maximum(options.first_key, starts) : starts;
    }
    return options;
  }
};

}  // namespace nn
}  // namespace gradus
