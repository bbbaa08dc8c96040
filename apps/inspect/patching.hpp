#pragma once

// Activation patching: the model reads the other prompt, with one activation taken from the first.

#include "common/cli/progress.hpp"
#include "common/instances/models.hpp"
#include "inspect/inspection.hpp"

namespace gradus::apps {

/// [copies, vocab]: what follows each copy of the text.
template <Floating T, Device D>
Tensor<T, D> last_logits(const nn::Gpt<T, D>& model, const std::vector<Index>& text, Index copies) {
  std::vector<Index> ids;
  for (Index copy = 0; copy < copies; ++copy) ids.insert(ids.end(), text.begin(), text.end());
  return model.logits_of(model.hidden(Tensor<Index, D>::from({copies, std::ssize(text)}, ids)).select(1, -1));
}

template <Floating T, Device D>
Numbers logit_differences(const nn::Gpt<T, D>& model, const Inspection& inspection, const std::vector<Index>& text,
                          Index copies) {
  const auto logits = cast<float>(last_logits(model, text, copies));
  return on_host(logits.select(1, *inspection.answer) - logits.select(1, *inspection.foil));
}

/// Patches each index of the activation's `axis` in turn, from `first` on. Each has a row of a batch to itself.
template <Floating T, Device D>
Numbers patch_each(const nn::Gpt<T, D>& model, const Inspection& inspection, const std::string& name,
                   const Tensor<float, D>& donor, Index axis, Index first) {
  constexpr Index kTokensInBatch = 1024;
  const Index count = donor.size(axis), batch = kTokensInBatch / std::ssize(inspection.versus);
  Numbers results(static_cast<std::size_t>(first), static_cast<float>(inspection.patching->on_versus));
  for (Index start = first; start < count; start += batch) {
    const Index rows = std::min(batch, count - start);
    Numbers flags(static_cast<std::size_t>(rows * count));
    for (Index row = 0; row < rows; ++row) flags[static_cast<std::size_t>(row * count + start + row)] = 1;
    const auto taken = Tensor<float, D>::from(axis == 1 ? Shape{rows, count, 1} : Shape{rows, 1, count, 1}, flags);
    nn::Activations<float, D> patch;
    patch.replace(name, [&](const Tensor<float, D>& own) { return own * (1 - taken) + donor * taken; });
    const Numbers some = patch.run([&] { return logit_differences(model, inspection, inspection.versus, rows); });
    results.insert(results.end(), some.begin(), some.end());
  }
  return results;
}

/// `donors` are the prompt's activations.
template <Floating T, Device D>
void patch_activations(const nn::Gpt<T, D>& model, const nn::Activations<float, D>& donors,
                       Inspection& inspection) {
  Inspection::Patching& patching = inspection.patching.emplace();
  patching.on_prompt = logit_differences(model, inspection, inspection.ids, 1).front();
  patching.on_versus = logit_differences(model, inspection, inspection.versus, 1).front();

  // Before the prompts part, their activations are equal.
  const Index first = std::ranges::mismatch(inspection.ids, inspection.versus).in1 - inspection.ids.begin();
  const auto by_position = [&](const std::string& name) {
    return patch_each(model, inspection, name, donors[name], 1, first);
  };
  patching.stream.push_back(by_position("embeddings"));
  Progress progress("layer", 0, model.config().layers);
  for (const auto& block : model.blocks()) {
    patching.stream.push_back(by_position(block.name() + ".output"));
    patching.attention.push_back(by_position(block.name() + ".self_attn.output"));
    patching.ffn.push_back(by_position(block.name() + ".mlp.output"));
    const std::string heads = block.name() + ".self_attn.heads";
    patching.heads.push_back(donors.contains(heads) ? patch_each(model, inspection, heads, donors[heads], 2, 0)
                                                    : Numbers{});
    progress.update(std::ssize(patching.heads), "patching");
  }
}

}  // namespace gradus::apps
