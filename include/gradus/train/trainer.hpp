#pragma once

// One update of a model's weights: gradient accumulation, data parallelism, clipping and the optimiser's step.

#include <functional>
#include <memory>
#include <optional>

#include "gradus/autograd/replay.hpp"
#include "gradus/nn/unowned.hpp"
#include "gradus/train/buffer_snapshot.hpp"
#include "gradus/train/data_parallel.hpp"
#include "gradus/train/documents.hpp"
#include "gradus/train/recipe.hpp"

namespace gradus::train {

/// What an update leaves to report.
struct StepResult {
  double loss, gradient_norm;
  bool was_applied;  ///< False if the loss or a gradient was not finite. Then nothing has changed.
  /// What the layers reported, as means over the passes. A Gpt's "aux_loss" is the part of `loss` that its layers
  /// added.
  nn::NamedNumbers scalars{};
};

struct TrainerOptions {
  bool may_record = true;          ///< Whether a GPU may record the update as a graph, and replay it
  Processes* processes = nullptr;  ///< Those that share each update. They divide the recipe's `accumulate` passes.
  bool shards_optimizer = false;   ///< Whether they divide the optimiser's state and its work too: ZeRO stage 1
};

/// A module whose `loss(inputs, targets)` is the mean over a batch. If it has `on_step`, `on_load`,
/// `set_recompute` or `set_document_separator`, they are called as Gpt's are.
template <class Model, class Batch>
concept Trainable = requires(const Model model, const Batch batch) {
  model.parameters();
  model.loss(batch.inputs, batch.targets).backward();
};

/// Trains a model by a recipe, an update at a time. Session adds checkpoints and validation.
template <Floating T, Device D = Cpu, class Model = nn::Gpt<T, D>, class Batch = data::Batch<D>>
class Trainer {
  static_assert(Trainable<Model, Batch>,
                "the model needs `loss(inputs, targets) const`, for the tensors of a batch");

 public:
  /// Gives the examples [first, first + count), always in the same shapes. A resumed run is exact if they depend on
  /// their numbers alone.
  using BatchSource = std::function<Batch(Index first, Index count)>;

  Trainer(const Model& module, const Recipe& recipe, BatchSource source, TrainerOptions options = {});
  Trainer(const Model& module, const Recipe& recipe, data::Loader loader, TrainerOptions options = {});
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  /// The update that follows `done` earlier ones.
  StepResult step(Index done) { return *step_unless(done, nullptr); }

  /// The same, but it asks `should_stop` between passes, unless a GPU replays them. After a yes it gives nothing
  /// and takes no more steps, and the state of the last update is left to be saved.
  std::optional<StepResult> step_unless(Index done, std::function<bool()> should_stop);

  /// Only the forward and backward passes of that update, those of all processes, to examine their gradients.
  void compute_gradients(Index done) const;

  const Recipe& recipe() const { return recipe_; }
  const BatchSource& source() const { return source_; }
  /// Empty unless the batches come from a Loader.
  const data::TokenStream& tokens() const { return tokens_; }
  Processes& processes() const { return processes_; }
  bool is_recorded() const { return replay_.is_recorded(); }
  /// Whether all processes have the same weights. They must all ask together.
  bool is_in_sync() const { return data_parallel_.is_in_step(); }
  /// Null unless the optimiser is sharded.
  const detail::Shards<Wide<T>, D>* shards() const { return shards_.get(); }

  Model model;
  optim::Optimizer<Wide<T>, D> optimizer;
  /// If set before the first step, a pass's loss in place of `model.loss(inputs, targets)`.
  std::function<Tensor<Wide<T>, D>(const Batch&)> loss_of{};

 private:
  void update();
  Tensor<Wide<T>, D> forward(const Batch& micro_batch) const;
  Batch batch_of(Index step) const;
  void load_batch(Index step);

  Recipe recipe_;
  Processes single_process_;
  Processes& processes_;
  Index passes_;  // Of this process, in one update
  BatchSource source_;
  data::TokenStream tokens_;
  std::unique_ptr<detail::Shards<Wide<T>, D>> shards_;  // It frees memory before the buckets take theirs.
  DataParallel<D, Wide<T>> data_parallel_;

  // A GPU records `update` once and replays it, so what goes in and out stays in these tensors.
  Batch batch_;
  Index batch_step_ = 0;
  Tensor<Wide<T>, D> loss_ = zeros<Wide<T>, D>({}), gradient_norm_ = zeros<Wide<T>, D>({});
  nn::Scalars<Wide<T>, D> scalars_;
  Replay<D> replay_;

  std::optional<detail::BufferSnapshot<Wide<T>, D>> before_step_;  // Only if a step can be stopped
  std::function<bool()> should_stop_;
  bool can_stop_, has_stopped_ = false;
  std::optional<detail::OwnedLeaves> unchecked_{model};  // Until the first pass
};

template <Floating T, Device D, class Model, class Batch>
void Trainer<T, D, Model, Batch>::update() {
  loss_.fill_(0);
  data_parallel_.begin(passes_,
                       [&] { nn::Scalars<Wide<T>, D>().collect([&] { forward(batch_.part(0, passes_)); }); });
  for (Index pass = 0; pass < passes_; ++pass) {
    has_stopped_ = pass > 0 && should_stop_ && should_stop_();
    if (has_stopped_) return;
    const auto loss = forward(batch_.part(pass, passes_));
    if (unchecked_) std::exchange(unchecked_, std::nullopt)->require_all_below(detail::erased(loss).node);
    if (pass == passes_ - 1) data_parallel_.before_last_backward();
    loss.backward();  // Gradients add up over the passes.
    loss_ += loss.detach();
  }
  data_parallel_.finish(loss_);  // Sums the gradients and the loss over the processes.
  gradient_norm_.copy_(optimizer.clip_grad_norm(recipe_.clip));
  optimizer.step(loss_);  // It changes nothing if the loss or a gradient is not finite.
  if (shards_) data_parallel_.exchange_weights(*shards_);
  optimizer.zero_grad();
}

template <Floating T, Device D, class Model, class Batch>
std::optional<StepResult> Trainer<T, D, Model, Batch>::step_unless(Index done, std::function<bool()> should_stop) {
  require(!has_stopped_, "train", "a trainer that was stopped cannot go on; resume from a checkpoint");
  should_stop_ = can_stop_ ? std::move(should_stop) : nullptr;
  if (should_stop_ && !before_step_) before_step_.emplace(model);
  if (should_stop_) before_step_->take();

  if (!model.is_training()) model.train();  // A loaded model is in eval mode.
  if constexpr (requires { model.on_step(nn::Progress{}); }) {
    if (model.on_step({done, recipe_.steps})) replay_.reset();  // DSMFN's mask follows its schedule.
  }
  optimizer.set_lr_factor(recipe_.schedule()(done));
  load_batch(done);
  replay_();  // Calls `update`, or launches its recording.

  if (has_stopped_) {
    before_step_->restore();
    optimizer.zero_grad();
    return std::nullopt;
  }
  if (done + 1 < recipe_.steps) load_batch(done + 1);  // While a GPU is still at work
  return StepResult{loss_.item(), gradient_norm_.item(), optimizer.last_step_applied(),
                    data_parallel_.average(scalars_.means())};
}

template <Floating T, Device D, class Model, class Batch>
Tensor<Wide<T>, D> Trainer<T, D, Model, Batch>::forward(const Batch& micro_batch) const {
  if (loss_of) return loss_of(micro_batch) / recipe_.accumulate;
  return cast<Wide<T>>(model.loss(micro_batch.inputs, micro_batch.targets)) / recipe_.accumulate;
}

template <Floating T, Device D, class Model, class Batch>
Batch Trainer<T, D, Model, Batch>::batch_of(Index step) const {
  const Index count = passes_ * recipe_.batch;
  return source_(step * recipe_.sequences_in_step() + processes_.rank * count, count);
}

template <Floating T, Device D, class Model, class Batch>
void Trainer<T, D, Model, Batch>::load_batch(Index step) {
  if (step == batch_step_) return;
  const Batch next = batch_of(step);
  require(next.inputs.shape() == batch_.inputs.shape() && next.targets.shape() == batch_.targets.shape(), "train",
          "every batch must have the same shapes; got {} and {} after {} and {}", next.inputs.shape(),
          next.targets.shape(), batch_.inputs.shape(), batch_.targets.shape());
  batch_.copy_(next);
  batch_step_ = step;
}

template <Floating T, Device D, class Model, class Batch>
void Trainer<T, D, Model, Batch>::compute_gradients(Index done) const {
  const Batch batch = source_(done * recipe_.sequences_in_step(), recipe_.sequences_in_step());
  model.zero_grad();
  for (Index pass = 0; pass < recipe_.accumulate; ++pass) forward(batch.part(pass, recipe_.accumulate)).backward();
}

template <Floating T, Device D, class Model, class Batch>
Trainer<T, D, Model, Batch>::Trainer(const Model& module, const Recipe& recipe, BatchSource source,
                                     TrainerOptions options)
    : model(module),
      optimizer(make_optimizer(model.parameters(), recipe)),
      recipe_(recipe),
      processes_(options.processes != nullptr ? *options.processes : single_process_),
      passes_(recipe.accumulate / processes_.count),
      source_(std::move(source)),
      shards_(options.shards_optimizer && processes_.count > 1
                  ? std::make_unique<detail::Shards<Wide<T>, D>>(optimizer, processes_)
                  : nullptr),
      data_parallel_(model, processes_),
      replay_([this] { scalars_.collect([this] { update(); }); }, options.may_record),
      can_stop_(passes_ > 1 && (D::kIsHost || !options.may_record || processes_.count > 1)) {
  require(passes_ > 0 && passes_ * processes_.count == recipe.accumulate, "train",
          "accumulate counts the passes of all processes, so it must be a multiple of {}; got {}", processes_.count,
          recipe.accumulate);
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
  const Batch first = batch_of(0);
  batch_ = {first.inputs.detach().clone(), first.targets.detach().clone()};  // It may be a view of a data set.
}

template <Floating T, Device D, class Model, class Batch>
Trainer<T, D, Model, Batch>::Trainer(const Model& module, const Recipe& recipe, data::Loader loader,
                                     TrainerOptions options)
    : Trainer(module, recipe, detail::batches_for<D>(module, loader, recipe.document_separator), options) {
  tokens_ = loader.tokens();
  if constexpr (requires { model.document_separator(); }) {
    if (batch_.inputs.rank() == 3)
      loss_of = [this](const Batch& batch) { return detail::loss_by_documents(model, batch); };
  }
}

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
