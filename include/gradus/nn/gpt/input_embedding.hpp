#pragma once

// The way into a GPT: from its inputs to the first residual stream, and to the positions that attention needs.

#include <optional>

#include "gradus/nn/dropout.hpp"
#include "gradus/nn/gpt/inputs.hpp"
#include "gradus/nn/gpt/pass.hpp"
#include "gradus/nn/gpt/previous_token.hpp"
#include "gradus/nn/gpt/rope_scaling.hpp"

namespace gradus::detail {

template <Floating T, Device D>
class InputEmbedding : public nn::Module<T, D> {
 public:
  InputEmbedding(const nn::GptConfig& config, const nn::Init& init)
      : nn::Module<T, D>(init),
        tokens(config.padded_vocab, config.dim, init / "embed_tokens", config.init_deviation),
        config_(config),
        mixer_(config, init / "embed_mixer"),
        dropout_(config.dropout, init / "dropout") {
    if (config.is_gpt2()) {
      positions_.emplace(config.context, config.dim, init / "embed_positions", config.init_deviation);
    } else {
      rope_ = rope_table_of<Wide<T>, D>(config, config.context);
    }
    this->add(tokens, mixer_, dropout_, positions_);
  }

  Tensor<T, D> look_up(const Tensor<Index, D>& ids) const {
    if (config_.vocab < config_.padded_vocab) checked_indices(ids, {"embedding", config_.vocab});
    return tokens(ids);
  }

  /// [batch, time, dim]. It sets the pass's positions. If there is a separator, that token starts a document.
  Tensor<T, D> operator()(const nn::GptInputs<T, D>& inputs, nn::Pass<T, D>& pass,
                          std::optional<Index> separator) const {
    const Index start = pass.cache() == nullptr ? 0 : pass.cache()->length;
    const auto [end, position_ids, masks, is_real] = positions_of(inputs, config_, start, separator.value_or(-1));
    auto x = inputs.ids.defined() ? look_up(inputs.ids) : inputs.embeddings;
    nn::Positions<T, D>& positions = pass.positions;
    positions = nn::Positions<T, D>{.masks = masks, .ids = inputs.ids, .is_real = is_real};
    if (masks && config_.reads_previous_token())
      positions.follows = has_predecessor(masks->attention_mask, masks->document_starts, x.size(1));
    x = mixer_(x, inputs.ids, positions.follows, pass.cache());
    if (positions_) {
      x = x + (*positions_)(position_ids.defined() ? position_ids : arange<Index, D>(start, end));
    } else if (position_ids.defined()) {
      positions.rope = gather_rows<Wide<T>>("rope", rope_, position_ids, {x.size(0), x.size(1), 2, rope_.size(2)});
    } else {
      positions.rope = rope_.slice(0, start, end);
    }
    return dropout_(nn::tap("embeddings", x));
  }

  const nn::Embedding<T, D> tokens;

 private:
  nn::GptConfig config_;
  EmbeddingMixer<T, D> mixer_;
  nn::Dropout<T, D> dropout_;
  std::optional<nn::Embedding<T, D>> positions_;  // GPT-2's
  Tensor<Wide<T>, D> rope_;                       // Llama's
};

}  // namespace gradus::detail
