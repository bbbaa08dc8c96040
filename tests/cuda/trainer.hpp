#pragma once

#include "support/models.hpp"

namespace gradus::testing {

/// A tiny model's training loop, as train_gpt has it.
template <Floating T, Device D>
struct Trainer {
  Trainer(const nn::GptConfig& config, const train::Recipe& how, bool replays)
      : recipe(how),
        model(config, Rng{1}),
        optimizer(train::make_optimizer(model.parameters(), how)),
        replay([this] { update(); }, replays) {
    model.set_recompute(how.recompute);
  }

  void update() {
    loss.fill_(0);
    for (Index pass = 0; pass < recipe.accumulate; ++pass) {
      const auto share = model.loss(ids[pass].slice(1, 0, -1), ids[pass].slice(1, 1, 12)) / recipe.accumulate;
      share.backward();
      loss += share.detach();
    }
    optimizer.clip_grad_norm(recipe.clip);
    optimizer.step(loss);
    optimizer.zero_grad();
  }

  void prepare(Index step) {
    if (model.on_step({step, recipe.steps})) replay.reset();
    optimizer.set_lr_factor(recipe.schedule()(step));
    ids.copy_(to_device<D>(random_ids(ids.shape(), static_cast<std::uint64_t>(step % 3))));
  }

  /// Each step's loss, with a validation loss after every third.
  Values run() {
    Values losses;
    for (Index step = 0; step < recipe.steps; ++step) {
      prepare(step);
      replay();
      losses.push_back(loss.item());
      const nn::Inference inference(model);
      if (step % 3 == 0) losses.push_back(model.loss(ids[0], ids[0]).item());
    }
    return losses;
  }

  Values weights() const {
    Values all;
    for (const auto& parameter : model.parameters()) {
      const Values part = values(parameter.value);
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }

  train::Recipe recipe;
  nn::Gpt<T, D> model;
  optim::Optimizer<float, D> optimizer;
  Tensor<Index, D> ids = zeros<Index, D>({recipe.accumulate, 2, 12});
  Tensor<float, D> loss = zeros<float, D>({});
  Replay<D> replay;
};

}  // namespace gradus::testing
