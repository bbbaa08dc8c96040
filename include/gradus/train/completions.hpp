#pragma once

// The loss on the completions of packed examples, each of which sees only itself.

#include "gradus/data/packing.hpp"
#include "gradus/train/evaluate.hpp"

namespace gradus::train {

/// A pass's share of the mean over all completion tokens of its step. So the division into passes changes nothing.
template <Floating T, Device D>
Tensor<Wide<T>, D> completion_loss(const nn::Gpt<T, D>& model, const data::Batch<D>& batch) {
  return detail::loss_by_documents(model, batch, {.reduce = Reduce::kSum}) / cast<Wide<T>>(batch.inputs[0][2][0]);
}

/// `options.context` is not used: the rows have their length.
template <Floating T, Device D>
Score evaluate(const nn::Gpt<T, D>& model, const data::PackedExamples& examples,
               const EvaluateOptions& options = {}) {
  const Index batch = options.batch > 0 ? options.batch : detail::ceil_div(4096, examples.context());
  const Index rows = options.most_tokens > 0
                         ? std::min(examples.rows(), detail::ceil_div(options.most_tokens, examples.context()))
                         : examples.rows();
  const nn::Inference inference(model);
  Score score;
  for (Index first = options.part * batch; first < rows; first += options.parts * batch) {
    const auto packed = examples.batch<D>(first, std::min(batch, rows - first), 1);
    const auto losses = detail::loss_by_documents(model, packed, {.reduce = Reduce::kNone});
    for (const double nats : losses.to_vector()) score.nats += nats;
    for (const Index target : packed.targets.to_vector()) score.tokens += target >= 0 ? 1 : 0;
    if (options.on_progress) options.on_progress(score);
  }
  return score;
}

}  // namespace gradus::train
