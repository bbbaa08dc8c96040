#pragma once

// A short run of the library's GPT, for the exercises that compare runs.

#include "exercises/course/windows.hpp"

namespace gradus::course {

/// Trains on `batch` windows of the model's context in a step, and returns the validation loss.
inline double loss_after_training(const nn::Gpt<float>& model, const SplitText& text, Index steps, Index batch,
                                  Rng batches) {
  const Index time = model.config().context;
  const auto loss_on = [&](const Ids& rows) {
    return model.loss(rows.slice(1, 0, time), rows.slice(1, 1, time + 1));
  };
  const train::Recipe recipe{.steps = steps};
  auto optimizer = train::make_optimizer(model.parameters(), recipe);
  for (Index done = 0; done < steps; ++done) {
    loss_on(random_windows(text.train, batch, time, batches)).backward();
    optimizer.set_lr_factor(recipe.schedule()(done));
    optimizer.step();
    optimizer.zero_grad();
  }
  const nn::Inference inference(model);
  Rng same_for_all{0};
  return loss_on(random_windows(text.validation, 256, time, same_for_all)).item();
}

}  // namespace gradus::course
