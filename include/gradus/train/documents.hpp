#pragma once

// Batches of documents that hold their own separator token, as chats do. The model cannot find their bounds among
// the ids, so the inputs are [rows, 2, time]: the ids, and the number of each id's document.

#include <optional>
#include <vector>

#include "gradus/data/loader.hpp"
#include "gradus/nn/gpt.hpp"

namespace gradus::detail {

/// A plain batch, unless there is a separator and some document holds it.
template <Device D>
data::Batch<D> read_documents(const data::TokenStream& tokens, std::span<const Index> starts, Index time,
                              std::optional<Index> separator) {
  auto batch = data::Batch<D>::read(tokens, starts, time);
  if (!separator || tokens.inner_separators().empty()) return batch;
  std::vector<Index> inputs(2 * starts.size() * static_cast<std::size_t>(time));
  Index* ids = inputs.data();
  for (const Index start : starts) {
    tokens.read(start, {ids, static_cast<std::size_t>(time)});
    for (Index t = 0, document = 0; t < time; ++t) {
      if (ids[t] == *separator && !std::ranges::binary_search(tokens.inner_separators(), start + t)) ++document;
      ids[time + t] = document;
    }
    ids += 2 * time;
  }
  return {Tensor<Index, D>::from({std::ssize(starts), 2, time}, inputs), batch.targets};
}

/// The loss of a plain batch, or of one with its documents' numbers.
template <Floating T, Device D>
Tensor<Wide<T>, D> loss_by_documents(const nn::Gpt<T, D>& model, const data::Batch<D>& batch,
                                     CrossEntropyOptions options = {}) {
  if (batch.inputs.rank() == 2) return model.loss(batch.inputs, batch.targets, options);
  return model.loss({.ids = batch.inputs.select(1, 0), .document_ids = batch.inputs.select(1, 1)}, batch.targets,
                    options);
}

/// The loader's batches, as this model needs them.
template <Device D, class Model>
auto batches_for(const Model& model, const data::Loader& loader, std::optional<Index> separator) {
  if constexpr (requires { model.document_separator(); }) {
    if (!separator) separator = model.document_separator();
  } else {
    separator.reset();
  }
  return [=](Index first, Index count) {
    return read_documents<D>(loader.tokens(), loader.starts(first, count), loader.context(), separator);
  };
}

}  // namespace gradus::detail
