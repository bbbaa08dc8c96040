#pragma once

#include <functional>
#include <optional>

#include "gradus/autograd/replay.hpp"
#include "gradus/data/loader.hpp"
#include "gradus/nn/gpt.hpp"
#include "gradus/train/buffer_snapshot.hpp"
#include "gradus/train/recipe.hpp"

namespace gradus::train {

/// What an update leaves to report.
struct StepResult {
  double loss, gradient_norm;
  bool was_applied;  ///< False if the loss or a gradient was not finite. Then nothing has changed.
};

/// Trains a model by a recipe, an update at a time. apps/train_gpt.cpp spells the same loop out.
template <Floating T, Device D = Cpu>
class Trainer {
 public:
  Trainer(const nn::Gpt<T, D>& its_model, const Recipe& recipe, data::Loader loader, bool may_record = true)
      : model(its_model),
        optimizer(make_optimizer(model.parameters(), recipe)),
        recipe_(recipe),
        loader_(std::move(loader)),
        batch_(batch_of(0)),
        replay_([this] { update(); }, may_record) {
    model.set_recompute(recipe.recompute);
  }
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  /// The update that follows `done` earlier ones.
  StepResult step(Index done) { return *step_unless(done, nullptr); }

  /// The same, but on the CPU it asks `should_stop` between passes. After a yes it gives nothing and the trainer is
  /// spent, with the state of the last update left to be saved.
  std::optional<StepResult> step_unless(Index done, std::function<bool()> should_stop) {
    require(!has_stopped_, "train", "a trainer that was stopped cannot go on; resume from a checkpoint");
    should_stop_ = D::kIsHost && recipe_.accumulate > 1 ? std::move(should_stop) : nullptr;
    if (should_stop_) before_step_.take();
    if (model.on_step({done, recipe_.steps})) replay_.reset();
    optimizer.set_lr_factor(recipe_.schedule()(done));
    batch_.copy_(batch_of(done));
    replay_();
    if (!has_stopped_) return StepResult{loss_.item(), gradient_norm_.item(), optimizer.last_step_applied()};
    before_step_.restore();
    optimizer.zero_grad();
    return std::nullopt;
  }

  nn::Gpt<T, D> model;
  optim::Optimizer<Wide<T>, D> optimizer;

 private:
  data::Batch<D> batch_of(Index step) const {
    return loader_.batch<D>(step * recipe_.sequences_in_step(), recipe_.sequences_in_step());
  }

  void update() {
    loss_.fill_(0);
    for (Index pass = 0; pass < recipe_.accumulate; ++pass) {
      has_stopped_ = pass > 0 && should_stop_ && should_stop_();
      if (has_stopped_) return;
      const auto [inputs, targets] = batch_.part(pass, recipe_.accumulate);
      const auto share = model.loss(inputs, targets) / recipe_.accumulate;
      share.backward();
      loss_ += share.detach();
    }
    gradient_norm_.copy_(optimizer.clip_grad_norm(recipe_.clip));
    optimizer.step(loss_);
    optimizer.zero_grad();
  }

  Recipe recipe_;
  data::Loader loader_;
  data::Batch<D> batch_;
  Tensor<Wide<T>, D> loss_ = zeros<Wide<T>, D>({}), gradient_norm_ = zeros<Wide<T>, D>({});
  Replay<D> replay_;
  detail::BufferSnapshot<Wide<T>, D> before_step_{model};
  std::function<bool()> should_stop_;
  bool has_stopped_ = false;
};

}  // namespace gradus::train
