#pragma once

// The members that a trainer calls if a model has them, as a Gpt does.

#include "gradus/data/token_stream.hpp"
#include "gradus/nn/gpt/sublayer.hpp"
#include "gradus/train/recipe.hpp"

namespace gradus::detail {

template <class Model>
void apply_recipe(const Model& model, const train::Recipe& recipe) {
  if constexpr (requires { model.set_recompute(true); }) {
    if (recipe.recompute) model.set_recompute(true);
  } else {
    require(!recipe.recompute, "train", "the recipe asks to recompute, but the model has no set_recompute");
  }
  if constexpr (requires { model.set_document_separator(0); }) {
    if (recipe.document_separator) model.set_document_separator(recipe.document_separator);
  } else {
    require(!recipe.document_separator, "train",
            "the recipe has a document separator, but the model has no set_document_separator");
  }
}

/// Puts the model in training mode, and moves the schedules. Returns true if later passes will do different work.
template <class Model>
bool begin_step(const Model& model, const train::Recipe& recipe, Index done, const data::TokenStream& tokens,
                Index& sample_size) {
  require(recipe.sampled_classes == 0 || tokens.size() > 0, "train",
          "a sampled softmax needs batches from a Loader");
  if (!model.is_training()) model.train();  // A loaded model is in eval mode.
  const nn::Progress progress{done, recipe.steps};
  bool has_changed = std::exchange(sample_size, recipe.sample_size(done)) != recipe.sample_size(done);
  if constexpr (requires { model.on_step(progress); }) has_changed |= model.on_step(progress);
  return has_changed;
}

}  // namespace gradus::detail
