#pragma once

// The loss on the completions of packed examples, each of which sees only itself.

#include "gradus/data/packing.hpp"
#include "gradus/train/evaluate.hpp"

namespace gradus::train {

/// A pass's share of the mean over all completion tokens of its step. So the division into passes changes nothing.
template <nn::LanguageModel Model, Device D, class P = typename Model::parameter_type>
Tensor<P, D> completion_loss(const Model& model, const data::Batch<D>& batch) {
  return detail::loss_by_documents(model, batch, {.reduce = Reduce::kSum}) / cast<P>(batch.inputs[0][2][0]);
}

/// `options.context` is not used: the rows have their length.
template <nn::LanguageModel Model>
Score evaluate(const Model& model, const data::PackedExamples& examples, const EvaluateOptions& options = {}) {
  const Index batch = options.batch > 0 ? options.batch : detail::ceil_div(4096, examples.context());
  const Index rows = options.most_tokens > 0
                         ? std::min(examples.rows(), detail::ceil_div(options.most_tokens, examples.context()))
                         : examples.rows();
  const nn::Inference inference(model);
  Score score;
  for (Index first = options.part * batch; first < rows; first += options.parts * batch) {
    const auto packed = examples.batch<typename Model::device_type>(first, std::min(batch, rows - first), 1);
    score.nats += detail::total_loss(model, packed);
    for (const Index target : packed.targets.to_vector()) score.tokens += target >= 0 ? 1 : 0;
    if (options.on_progress) options.on_progress(score);
  }
  return score;
}

}  // namespace gradus::train
