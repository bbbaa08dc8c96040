#pragma once

// Batches of documents that hold their own separator token, as chats do. The model cannot find their bounds among
// the ids, so the inputs are [rows, 2, time]: the ids, and the number of each id's document.

#include <optional>
#include <vector>

#include "gradus/data/loader.hpp"
#include "gradus/nn/language_model.hpp"
#include "gradus/nn/scalars.hpp"
#include "gradus/train/sampled_softmax.hpp"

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

template <class Model>
std::optional<Index> separator_of(const Model& model) {
  if constexpr (requires { model.document_separator(); }) return model.document_separator();
  return std::nullopt;
}

/// The loss of a batch that has its documents' numbers.
template <class Model, Device D>
Tensor<typename Model::parameter_type, D> loss_by_documents(const Model& model, const data::Batch<D>& batch,
                                                            CrossEntropyOptions options = {}) {
  if constexpr (requires(typename Model::Inputs inputs) { model.loss(inputs, batch.targets, options); }) {
    const typename Model::Inputs inputs{.ids = batch.inputs.select(1, 0),
                                        .document_ids = batch.inputs.select(1, 1)};
    return model.loss(inputs, batch.targets, options);
  }
  fail("train", "these documents need a model with `loss(inputs, targets, options)`, as Gpt has");
}

/// Of either kind of batch.
template <class Model, Device D>
Tensor<typename Model::parameter_type, D> mean_loss(const Model& model, const data::Batch<D>& batch) {
  if (batch.inputs.rank() == 3) return loss_by_documents(model, batch);
  return cast<typename Model::parameter_type>(model.loss(batch.inputs, batch.targets));
}

/// The same, or for a sample smaller than the vocabulary its estimate.
template <class Model, Device D>
Tensor<typename Model::parameter_type, D> training_loss(const Model& model, const data::Batch<D>& batch,
                                                        Index sample_size) {
  if (sample_size == 0) return mean_loss(model, batch);
  if constexpr (requires(typename Model::Inputs inputs, typename Model::Score score) {
                  model.loss(inputs, batch.targets, {}, score);
                }) {
    const Index vocab = model.config().vocab;
    if (sample_size >= vocab) return mean_loss(model, batch);
    typename Model::Inputs inputs{batch.inputs};
    if (batch.inputs.rank() == 3) {
      inputs.ids = batch.inputs.select(1, 0);
      inputs.document_ids = batch.inputs.select(1, 1);
    }
    using P = typename Model::parameter_type;
    if (auto* scalars = nn::Scalars<P, D>::current())
      scalars->add("sampled_classes", full<P, D>({}, static_cast<double>(sample_size)));
    return model.loss(inputs, batch.targets, {}, [&](const auto& x, const auto& weight) {
      return train::sampled_cross_entropy(x, weight, batch.targets, vocab, sample_size);
    });
  }
  fail("train", "a sampled softmax needs a model with Gpt's `loss`");
}

/// The sum over either kind of batch, by the model's own `loss` if it has one.
template <nn::LanguageModel Model, Device D>
double total_loss(const Model& model, const data::Batch<D>& batch) {
  const CrossEntropyOptions each{.reduce = Reduce::kNone};
  const auto added = [](const auto& losses) {
    double total = 0;
    for (const double nats : losses.to_vector()) total += nats;
    return total;
  };
  if (batch.inputs.rank() == 3) return added(loss_by_documents(model, batch, each));
  if constexpr (requires { model.loss(batch.inputs, batch.targets, each); }) {
    return added(model.loss(batch.inputs, batch.targets, each));
  } else if constexpr (requires { model.loss(batch.inputs, batch.targets); }) {
    return added(mean_loss(model, batch)) * static_cast<double>(batch.targets.numel());
  } else {
    return added(cross_entropy(model(batch.inputs), batch.targets, each));
  }
}

/// The loader's batches, as this model needs them.
template <Device D, class Model>
auto batches_for(const Model& model, const data::Loader& loader, std::optional<Index> separator) {
  if (!separator) separator = separator_of(model);
  return [=](Index first, Index count) {
    return read_documents<D>(loader.tokens(), loader.starts(first, count), loader.context(), separator);
  };
}

}  // namespace gradus::detail
