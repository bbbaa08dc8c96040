#pragma once

// A Gpt's inputs beyond plain ids, and the positions and masks that follow from them.

#include "gradus/nn/gpt/config.hpp"
#include "gradus/nn/gpt/positions.hpp"

namespace gradus {
namespace nn {

/// All that a Gpt can be given, as in `model({.ids = ids, .document_ids = documents})`.
template <Floating T, Device D = Cpu>
struct GptInputs {
  Tensor<Index, D> ids{};     ///< [batch, time]
  Tensor<T, D> embeddings{};  ///< [batch, time, dim], in place of ids
  /// Broadcasts to [batch, time]. By default they count up, from 0 in each document.
  Tensor<Index, D> position_ids{};
  Tensor<bool, D> attention_mask{};  ///< [batch, cached tokens + time], false at padding
  /// [batch, time]. A new number starts a document, which sees nothing before it. A negative one is padding.
  Tensor<Index, D> document_ids{};
};

}  // namespace nn

namespace detail {

/// For each token of one sequence, where its document starts and how far into it the token is.
struct FindDocuments {
  const Index* ids;
  Index separator;  // The token that starts a document; if negative, the ids are those of the documents.
  Index time;
  Index *starts, *positions;

  GRADUS_HOST_DEVICE void operator()(Index sequence) const {
    for (Index t = 0, start = 0, i = sequence * time; t < time; ++t, ++i) {
      if (t > 0 && (separator >= 0 ? ids[i] == separator : ids[i] != ids[i - 1])) start = t;
      starts[i] = start;
      positions[i] = t - start;
    }
  }
};

template <Device D>
struct TokenPositions {
  Index end;                               // Cached and new tokens
  Tensor<Index, D> position_ids{};         // [batch, time]; undefined if they just count up
  std::shared_ptr<TokenMasks<D>> masks{};  // Null if there are none
  Tensor<bool, D> is_real{};               // [batch, time], false at padding; or undefined
};

/// Checks the inputs, which follow `start` cached tokens. `separator` is negative unless a token starts documents.
template <Floating T, Device D>
TokenPositions<D> positions_of(const nn::GptInputs<T, D>& inputs, const nn::GptConfig& config, Index start,
                               Index separator) {
  const auto& [ids, embeddings, position_ids, attention_mask, document_ids] = inputs;
  require(ids.defined() != embeddings.defined(), "gpt", "give either ids or embeddings");
  if (ids.defined()) {
    require(ids.rank() == 2, "gpt", "ids must be [batch, time]; got {}", ids.shape());
  } else {
    require(embeddings.rank() == 3 && embeddings.size(2) == config.dim, "gpt",
            "embeddings must be [batch, time, {}]; got {}", config.dim, embeddings.shape());
    require(config.bigrams == 0 && !config.value_embeddings, "gpt",
            "bigrams and value_embeddings need ids; got embeddings");
  }
  const Shape shape = ids.defined() ? ids.shape() : embeddings.shape().without(2);
  TokenPositions<D> layout{start + shape[1]};
  require(layout.end <= config.context, "gpt", "a sequence must fit the context of {}; got {} tokens",
          config.context, layout.end);

  Tensor<Index, D> starts;
  if (document_ids.defined() || separator >= 0) {
    require(document_ids.defined() || ids.defined(), "gpt",
            "a separator cannot be found among embeddings; give document_ids");
    const auto list = dense(document_ids.defined() ? document_ids : ids);
    require(list.shape() == shape && start == 0, "gpt",
            "document_ids must be {}, and cannot continue a cache; got {} after {} tokens", shape, list.shape(),
            start);
    starts = Tensor<Index, D>::empty(shape);
    layout.position_ids = Tensor<Index, D>::empty(shape);
    D::for_each(shape[0], shape[1],
                FindDocuments{list.data(), document_ids.defined() ? -1 : separator, shape[1], starts.mutable_data(),
                              layout.position_ids.mutable_data()});
  }
  if (position_ids.defined()) {
    require_broadcasts_to("position_ids", position_ids.shape(), shape);
    layout.position_ids = checked_indices(broadcast_view(position_ids, shape), {"position_ids", config.context});
  }
  if (attention_mask.defined())
    require(attention_mask.shape() == shape.with(1, layout.end), "gpt", "attention_mask must be {}; got {}",
            shape.with(1, layout.end), attention_mask.shape());
  if (attention_mask.defined() || starts.defined())
    layout.masks = std::make_shared<TokenMasks<D>>(TokenMasks<D>{attention_mask, starts});
  if (document_ids.defined()) layout.is_real = document_ids >= 0;
  if (attention_mask.defined()) {
    const auto is_seen = attention_mask.slice(1, start, layout.end);
    layout.is_real = document_ids.defined() ? layout.is_real & is_seen : is_seen;
  }
  return layout;
}

}  // namespace detail
}  // namespace gradus
