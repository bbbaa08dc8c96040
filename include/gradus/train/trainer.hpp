#pragma once

// One update of a model's weights: forward, backward, reduce, clip, step.

#include "gradus/autograd/replay.hpp"
#include "gradus/nn/unowned.hpp"
#include "gradus/train/batch_feed.hpp"
#include "gradus/train/documents.hpp"
#include "gradus/train/model_hooks.hpp"
#include "gradus/train/parallel/replicas.hpp"

namespace gradus::train {

struct StepResult {
  double loss, gradient_norm;
  bool was_applied;            ///< False if the loss or a gradient was not finite. Then nothing has changed.
  nn::NamedNumbers scalars{};  ///< What the layers reported, as means over the passes
};

/// Trains a model by a recipe, an update at a time. Session adds checkpoints and validation.
template <Floating T, Device D = Cpu, class Model = nn::Gpt<T, D>, class Batch = data::Batch<D>>
class Trainer {
  static_assert(
      requires(const Model model, const Batch batch) { model.loss(batch.inputs, batch.targets).backward(); },
      "the model needs `loss(inputs, targets) const`, the mean over the tensors of a batch");

 public:
  /// Gives the examples [first, first + count), always in the same shapes. A resumed run is exact if they depend on
  /// their numbers alone.
  using BatchSource = std::function<Batch(Index first, Index count)>;

  Trainer(const Model& module, const Recipe& recipe, BatchSource source, TrainerOptions options = {})
      : model(module),
        optimizer(make_optimizer(model.parameters(), recipe)),
        replicas(model, optimizer, recipe.accumulate, options, [this] { forward(feed_.part(0)); }),
        recipe_(recipe),
        feed_(std::move(source), recipe, replicas.processes.rank, replicas.passes),
        replay_([this] { scalars_.collect([this] { update(); }); }, options.may_record) {
    detail::apply_recipe(model, recipe);
  }

  Trainer(const Model& module, const Recipe& recipe, data::Loader loader, TrainerOptions options = {})
      : Trainer(module, recipe, detail::batches_for<D>(module, loader, recipe.document_separator), options) {
    tokens_ = loader.tokens();
    loss_of = [this](const Batch& batch) { return detail::training_loss(model, batch, sample_size_); };
  }

  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  /// The update that follows `done` earlier ones.
  StepResult step(Index done) {
    if (detail::begin_step(model, recipe_, done, tokens_, sample_size_)) replay_.reset();
    optimizer.set_lr_factor(recipe_.schedule()(done));
    feed_.load(done);
    replay_();                                           // Calls `update`, or on a GPU launches its recording.
    if (done + 1 < recipe_.steps) feed_.load(done + 1);  // While a GPU is still at work
    return {loss_.item(), gradient_norm_.item(), optimizer.last_step_applied(), replicas.average(scalars_.means())};
  }

  /// One pass's share of an update's loss.
  Tensor<Wide<T>, D> forward(const Batch& batch) const {
    const auto loss = loss_of ? loss_of(batch) : cast<Wide<T>>(model.loss(batch.inputs, batch.targets));
    return loss / recipe_.accumulate;
  }

  const Recipe& recipe() const { return recipe_; }
  const BatchSource& source() const { return feed_.source; }
  const data::TokenStream& tokens() const { return tokens_; }  ///< Empty unless the batches come from a Loader
  bool is_recorded() const { return replay_.is_recorded(); }

  Model model;
  optim::Optimizer<Wide<T>, D> optimizer;
  detail::Replicas<Wide<T>, D> replicas;  ///< The processes that share each update
  /// If set before the first step, a pass's loss in place of `model.loss(inputs, targets)`.
  std::function<Tensor<Wide<T>, D>(const Batch&)> loss_of{};

 private:
  void update() {
    loss_.fill_(0);
    for (Index pass = 0; pass < replicas.passes; ++pass) {
      replicas.before_forward(pass);
      const auto loss = forward(feed_.part(pass));
      owned_.check_once(detail::erased(loss).node);
      replicas.before_backward(pass);
      loss.backward();  // Gradients add up over the passes.
      loss_ += loss.detach();
    }
    replicas.all_reduce(loss_);
    gradient_norm_.copy_(optimizer.clip_grad_norm(recipe_.clip));
    optimizer.step(loss_);  // It changes nothing if the loss or a gradient is not finite.
    replicas.exchange_weights();
    optimizer.zero_grad();
  }

  Recipe recipe_;
  detail::BatchFeed<Batch> feed_;
  data::TokenStream tokens_;
  Index sample_size_ = 0;
  detail::OwnedLeaves owned_{model};  // Finds a layer that was left out of `add`.
  Tensor<Wide<T>, D> loss_ = zeros<Wide<T>, D>({}), gradient_norm_ = zeros<Wide<T>, D>({});
  nn::Scalars<Wide<T>, D> scalars_;
  Replay<D> replay_;
};

template <Floating T, Device D>
Trainer(const nn::Gpt<T, D>&, const Recipe&, data::Loader, TrainerOptions = {}) -> Trainer<T, D>;
template <class Model>
Trainer(const Model&, const Recipe&, data::Loader, TrainerOptions = {})
    -> Trainer<typename Model::parameter_type, typename Model::device_type, Model>;
template <class Model, std::invocable<Index, Index> Source>
Trainer(const Model&, const Recipe&, Source, TrainerOptions = {})
    -> Trainer<typename Model::parameter_type, typename Model::device_type, Model,
               std::invoke_result_t<Source, Index, Index>>;

}  // namespace gradus::train
