#pragma once

// The forward and backward pass on the prompt.

#include "common/instances/models.hpp"
#include "inspect/inspection.hpp"

namespace gradus::apps {

/// DSMFN's m, [branches, width]; nothing for another layer.
template <Floating T, Device D>
Numbers mask_of(const nn::Ffn<T, D>& ffn) {
  const auto* dsmfn = dynamic_cast<const nn::Dsmfn<T, D>*>(&ffn);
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
  const auto squared_gradient = [](const nn::Module<T, D>& module) {
    double total = 0;
    for (const auto& parameter : module.parameters()) {
      if (parameter.value.has_grad()) total += sum_of_squares(on_host(parameter.value.grad()));
    }
    return total;
  };

  add_stream(activations["embeddings"]);
  for (const auto& block : model.blocks()) {
    add_stream(activations[block.name() + ".output"]);
    inspection.layers.push_back({.attention = captured(block.name() + ".self_attn.weights"),
                                 .branch_weights = captured(block.name() + ".mlp.branch_weights"),
                                 .mask = mask_of(*block.ffn),
                                 .attention_gradient = std::sqrt(squared_gradient(*block.attention)),
                                 .ffn_gradient = std::sqrt(squared_gradient(*block.ffn))});
  }
  return activations;
}

}  // namespace gradus::apps
