#pragma once

// The arithmetic that a model needs for one token of training, whatever the kernels actually do.

#include <algorithm>

#include "gradus/nn/gpt.hpp"
#include "gradus/train/recipe.hpp"

namespace gradus::apps {

/// The numbers of a parameter that a token uses: no mask has switched them off, and their branch is an active one.
template <std::floating_point P, Device D>
Index live_numbers(const nn::Parameter<P, D>& parameter, const nn::GptConfig& config) {
  const auto mask = parameter.live.defined() ? parameter.live.to_vector() : std::vector{P(1)};
  const Index live =
      parameter.value.numel() / std::ssize(mask) * (std::ssize(mask) - std::ranges::count(mask, P(0)));
  const nn::Variant ffn(config.ffn);
  if (ffn.name() != "dsmfn") return live;
  const nn::DsmfnConfig dsmfn(ffn);
  const auto is = [&](const char* layer) { return parameter.name.ends_with(fmt::format(".mlp.{}.weight", layer)); };
  const bool is_routed = dsmfn.active > 0 && (is("gate_proj") || is("up_proj") ||
                                              (is("down_proj") && dsmfn.combine == Combine::kConcat));
  return is_routed ? live * dsmfn.active / dsmfn.branches : live;
}

/// A weight in a product costs 2 forward and 4 backward, or 2 if it is frozen. Looking up a table costs nothing.
/// Attention costs 12 for each number of each key that a query sees, as if there were no documents.
template <Floating T, Device D>
double flops_per_token(const nn::Gpt<T, D>& model) {
  const nn::GptConfig& config = model.config();
  double flops = 0;
  for (const auto& parameter : model.parameters()) {
    const bool is_head = parameter.name == (config.tie_embeddings ? "embed_tokens.weight" : "lm_head.weight");
    if (parameter.role == nn::Role::kEmbedding && !is_head) continue;
    flops += (parameter.is_frozen ? 4 : 6) * static_cast<double>(live_numbers(parameter, config));
  }
  for (Index layer = 0; layer < config.layers; ++layer) {
    const auto context = static_cast<double>(config.context), window = static_cast<double>(config.window_of(layer));
    const double reach = window > 0 ? std::min(window, context) : context;
    flops += 12 * static_cast<double>(config.heads * config.head_dim()) * reach * (1 - reach / context / 2);
  }
  return flops;
}

/// What a sampled softmax takes off that, as a mean over the run.
inline double flops_saved_by_sampling(const nn::GptConfig& config, train::Recipe recipe) {
  recipe.steps = 100;
  Index skipped = 0;
  for (Index step = 0; step < recipe.steps; ++step) {
    if (const Index sample = recipe.sample_size(step); sample > 0)
      skipped += std::max<Index>(config.vocab - sample, 0);
  }
  return 6 * static_cast<double>(config.dim * skipped) / 100;
}

}  // namespace gradus::apps
