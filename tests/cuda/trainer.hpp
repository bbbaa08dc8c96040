#pragma once

// A tiny model under the library's Trainer, on three batches that repeat.

#include "support/models.hpp"

namespace gradus::testing {

template <Floating T, Device D>
struct TinyTrainer : train::Trainer<T, D> {
  TinyTrainer(const nn::GptConfig& config, const train::Recipe& recipe, bool may_record)
      : train::Trainer<T, D>(
            nn::Gpt<T, D>(config, Rng{1}), in_pairs(recipe),
            [](Index first, Index count) {
              const auto ids = to_device<D>(random_ids({count, 12}, static_cast<std::uint64_t>(first / count % 3)));
              return data::Batch<D>{ids.slice(1, 0, -1), ids.slice(1, 1, 12)};
            },
            {may_record}) {}

  static train::Recipe in_pairs(train::Recipe recipe) {
    recipe.batch = 2;
    return recipe;
  }

  /// Each step's loss, with a validation loss after every third.
  Values run() {
    const auto ids = to_device<D>(random_ids({2, 12}));
    Values losses;
    for (Index step = 0; step < this->recipe().steps; ++step) {
      losses.push_back(this->step(step).loss);
      const nn::Inference inference(this->model);
      if (step % 3 == 0) losses.push_back(this->model.loss(ids, ids).item());
    }
    return losses;
  }

  Values weights() const {
    Values all;
    for (const auto& parameter : this->model.parameters()) {
      const Values part = values(parameter.value);
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }
};

}  // namespace gradus::testing
