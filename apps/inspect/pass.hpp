#pragma once

// The forward and backward pass on the prompt.

#include "common/instances/models.hpp"
#include "inspect/inspection.hpp"

namespace gradus::apps {

/// The m of the DSMFN at a path, [branches, width]; nothing for another layer.
template <Floating T, Device D>
Numbers mask_at(const nn::Gpt<T, D>& model, const std::string& path) {
  const nn::Dsmfn<T, D>* dsmfn = nullptr;
  for (const auto* layer : detail::sublayers_of(model)) {
    const auto* found = dynamic_cast<const nn::Dsmfn<T, D>*>(layer);
    if (found != nullptr && found->path() == path) dsmfn = found;
  }
  if (dsmfn == nullptr) return {};
  if (!dsmfn->config.scales_gate()) return on_host(dsmfn->mask());
  Numbers mask = on_host(dsmfn->parameter("mask_scores"));
  if (dsmfn->config.mask == nn::DsmfnConfig::Mask::kSoft) {
    for (float& score : mask) score = 2 / (1 + std::exp(-score));
  }
  return mask;
}

/// Returns all of the pass's activations.
template <Floating T, Device D>
nn::Activations<float, D> record_pass(const nn::Gpt<T, D>& model, Inspection& inspection) {
  const Index time = std::ssize(inspection.ids);
  std::vector<Index> next(inspection.ids.begin() + 1, inspection.ids.end());
  next.push_back(CrossEntropyOptions{}.ignore_index);  // Nothing follows the last token.
  const auto ids = Tensor<Index, D>::from({1, time}, inspection.ids),
             targets = Tensor<Index, D>::from({1, time}, next);

  nn::Activations<float, D> activations;
  activations.capture("*").run([&] { model.loss(ids, targets).backward(); });

  const NoGrad no_grad;
  const auto captured = [&](const std::string& name) {
    return activations.contains(name) ? on_host(activations[name]) : Numbers{};
  };
  const auto add_stream = [&](const Tensor<float, D>& stream) {
    const auto logits = model.logits_of(model.final_norm()(cast<T>(stream)));  // The logit lens
    inspection.add_stream(on_host(stream), on_host(stream.grad()), on_host(logits));
  };
  const auto gradient_below = [&](const std::string& path) {
    double total = 0;
    for (const auto& parameter : model.parameters()) {
      if (parameter.value.has_grad() && parameter.name.starts_with(path + "."))
        total += sum_of_squares(on_host(parameter.value.grad()));
    }
    return std::sqrt(total);
  };

  add_stream(activations["embeddings"]);
  for (Index layer = 0; layer < model.config().layers; ++layer) {
    const std::string name = fmt::format("layers.{}", layer);
    if (inspection.has_standard_stack()) add_stream(activations[name + ".output"]);
    inspection.layers.push_back({.attention = captured(name + ".self_attn.weights"),
                                 .branch_weights = captured(name + ".mlp.branch_weights"),
                                 .mask = mask_at(model, name + ".mlp"),
                                 .attention_gradient = gradient_below(name + ".self_attn"),
                                 .ffn_gradient = gradient_below(name + ".mlp")});
  }
  if (!inspection.has_standard_stack()) add_stream(activations["final"]);
  return activations;
}

}  // namespace gradus::apps
