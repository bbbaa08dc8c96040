#pragma once

// Drives a Trainer through a whole run: resuming, metrics, validation, checkpoints and requests to stop.
// It prints nothing, and reports through callbacks.
//
//   Session session(trainer, store, options);
//   while (!session.finished()) session.step();
//   session.finish();

#include <cmath>
#include <functional>
#include <optional>

#include "gradus/core/stopwatch.hpp"
#include "gradus/train/evaluate.hpp"
#include "gradus/train/run_identity.hpp"
#include "gradus/train/stop_request.hpp"
#include "gradus/train/stoppable_step.hpp"
#include "gradus/train/store.hpp"

namespace gradus::train {

/// A run cannot go on. Its checkpoints are left as they were.
class TrainingError : public Error {
 public:
  explicit TrainingError(const std::string& reason) : Error("train", reason) {}
};

/// A loss or a gradient is not finite. train/divergence.hpp finds the op that caused it.
class Diverged : public TrainingError {
 public:
  Diverged(const std::string& reason, Index steps_done, Index saved, std::optional<EvaluateOptions> options = {})
      : TrainingError(reason), step(steps_done), checkpoint_step(saved), validation(std::move(options)) {}

  Index step;  ///< Updates that were applied
  Index checkpoint_step;
  std::optional<EvaluateOptions> validation;  ///< Unset if an update failed, and not a validation
};

struct SessionOptions {
  /// Scores the model, usually by `evaluate`. The processes' scores are added up. If unset, nothing is validated.
  std::function<Score(const EvaluateOptions&)> validate{};
  Index eval_every = 0;       ///< If 0, a tenth of the run and at least 50 steps
  Index eval_tokens = 16384;  ///< In each validation but the last; 0 for all
  Index save_every = 0;       ///< If 0, once a minute, or less often if saving is slow
  Index stop_after = 0;       ///< If positive, the step at which to stop for now
  /// Asked between steps, and between the passes of a step or a validation. A yes in any process stops them all.
  std::function<bool()> should_stop = [] { return StopRequest::signal_number() != 0; };

  // Every process calls these.
  std::function<void(const SessionState&)> on_start{};
  std::function<void(const SessionState&, const StepResult&, double seconds)> on_step{};
  std::function<void(const SessionState&, const Score&)> on_validation{};  ///< All but that of `finish`

  bool validates_first = false;  ///< Whether a new run validates at step 0, as one from trained weights should
};

template <class AnyTrainer>
requires requires(AnyTrainer trainer) { trainer.step(0); } class Session {
 public:
  /// Resumes from the store's latest checkpoint, or else saves a first one. Both arguments must outlive it.
  Session(AnyTrainer& trainer, Store& store, SessionOptions options = {})
      : trainer_(trainer), processes_(trainer.replicas.processes), store_(store), options_(std::move(options)) {
    store.identify([&] { return detail::identity_of(trainer); });
    const auto resumed = store.resume(processes_, [&](const Checkpoint& checkpoint) {
      if (trainer.replicas.shards) return checkpoint.restore(trainer.model, *trainer.replicas.shards);
      checkpoint.restore(trainer.model, trainer.optimizer);
    });
    state_ = resumed.value_or(SessionState{});
    saved_step_ = state_.step;
    if (!resumed) state_.validation_is_due = options_.validates_first && options_.validate && !is_complete();
    if (!resumed) save();
    if (options_.on_start) options_.on_start(state_);
    if (!is_complete()) validate_if_due();
  }

  const SessionState& state() const { return state_; }

  /// Whether all the recipe's steps are done.
  bool is_complete() const { return state_.step >= trainer_.recipe().steps; }
  /// Whether `should_stop` has said yes.
  bool was_stopped() const { return was_stopped_; }
  /// Whether there is no step to take now.
  bool finished() const {
    return is_complete() || was_stopped_ || (options_.stop_after > 0 && state_.step >= options_.stop_after);
  }

  /// One update, and then the validation and the checkpoint that are due.
  void step() {
    require(!finished(), "train", "the session has finished, at step {}", state_.step);
    const detail::Stopwatch clock;
    const std::optional<StepResult> result =
        detail::step_unless(trainer_, state_.step, [&] { return poll_stop(); });
    if (!result) return;
    const detail::Unobserved between_steps;  // A profiler sees only the updates.
    record(*result, clock.seconds());
    if (!is_complete()) {
      validate_if_due();
      if (is_time_to_save()) save();
    }
    poll_stop();
  }

  /// Saves, and gives the score on all validation data: nothing after a stop, or without `validate`.
  std::optional<Score> finish() {
    if constexpr (requires { trainer_.model.on_load(); }) {
      if (is_complete()) trainer_.model.on_load();  // It then computes as it will once it is loaded.
    }
    const std::optional<Score> score = was_stopped_ ? std::nullopt : validate(0, true);
    const bool settles_validation = is_complete() && score && state_.validation_is_due;
    if (settles_validation) state_.validation_is_due = false;
    if (settles_validation || (score && trainer_.recipe().steps == 0)) log({{"val_loss", score->loss()}});
    if (settles_validation || state_.step > saved_step_) save();
    return score;
  }

  /// The model's score as it is now, on about so many tokens or with 0 on all. All processes must ask together.
  std::optional<Score> score(Index most_tokens) { return validate(most_tokens, false); }

 private:
  void record(const StepResult& result, double seconds) {
    if (!result.was_applied) {
      throw Diverged(
          fmt::format("step {} gave a loss of {:.4g} and a gradient norm of {:.4g}, so it was not applied",
                      state_.step + 1, result.loss, result.gradient_norm),
          state_.step, saved_step_);
    }
    const Recipe& recipe = trainer_.recipe();
    const double lr = recipe.peak_lr() * recipe.schedule()(state_.step++);
    const auto auxiliary = std::ranges::find(result.scalars, "aux_loss", &Store::Metrics::value_type::first);
    const double loss = result.loss - (auxiliary == result.scalars.end() ? 0 : auxiliary->second);
    state_.train_loss += (loss - state_.train_loss) / static_cast<double>(std::min<Index>(state_.step, 10));
    const Index eval_every = options_.eval_every > 0 ? options_.eval_every : std::max<Index>(recipe.steps / 10, 50);
    state_.validation_is_due = options_.validate && (state_.step % eval_every == 0 || is_complete());
    Store::Metrics metrics{{"loss", loss}, {"lr", lr}, {"grad_norm", result.gradient_norm}};
    metrics.insert(metrics.end(), result.scalars.begin(), result.scalars.end());
    log(metrics);
    if (options_.on_step) options_.on_step(state_, result, seconds);
  }

  void log(const Store::Metrics& values) {
    if (processes_.leads()) store_.log(state_.step, values);
  }

  bool is_asked_to_stop() const { return options_.should_stop && options_.should_stop(); }

  /// All processes must call it together.
  bool poll_stop() { return was_stopped_ = processes_.least(was_stopped_ || is_asked_to_stop() ? 0 : 1) == 0; }

  void validate_if_due() {
    const std::optional<Score> score =
        state_.validation_is_due ? validate(options_.eval_tokens, true) : std::nullopt;
    if (!score) return;
    state_.validation_is_due = false;
    log({{"val_loss", score->loss()}});
    if (options_.on_validation) options_.on_validation(state_, *score);
  }

  /// Nothing if it was stopped.
  std::optional<Score> validate(Index most_tokens, bool may_stop) {
    if (!options_.validate) return std::nullopt;
    struct Interrupted {};
    const EvaluateOptions whole{.batch = trainer_.recipe().batch, .most_tokens = most_tokens};
    EvaluateOptions own_part = whole;
    own_part.part = processes_.rank;
    own_part.parts = processes_.count;
    own_part.on_progress = [&](const Score& /*so_far*/) {
      if (may_stop && is_asked_to_stop()) throw Interrupted{};
    };
    Score own;
    try {
      own = options_.validate(own_part);
    } catch (const Interrupted&) {
      was_stopped_ = true;
    }
    if (may_stop && poll_stop()) return std::nullopt;
    const std::vector<double> sums = processes_.sum({own.nats, static_cast<double>(own.tokens)});
    const Score score{sums[0], static_cast<Index>(sums[1])};
    if (std::isfinite(score.loss())) return score;
    throw Diverged(fmt::format("the validation loss after step {} is {}", state_.step, score.loss()), state_.step,
                   saved_step_, whole);
  }

  bool is_time_to_save() {
    if (options_.save_every > 0) return state_.step % options_.save_every == 0;
    const bool is_due = !processes_.leads() || since_save_.seconds() > std::max(60.0, 50 * save_seconds_);
    return processes_.least(is_due ? 1 : 0) == 1;
  }

  void save() {
    const detail::Stopwatch clock;
    // A finite step can still leave weights that overflow, and they must not replace a good checkpoint.
    if (state_.step > 0) validate(1, false);
    if (!trainer_.replicas.are_in_sync()) {
      throw TrainingError(fmt::format(
          "the processes' weights differ after step {}; run them all on one kind of CPU or GPU", state_.step));
    }
    saved_step_ = state_.step;
    const auto* shards = trainer_.replicas.shards.get();
    const auto gathered = shards != nullptr ? std::optional(shards->gather()) : std::nullopt;
    if (!processes_.leads()) return;
    store_.save(state_, [&](const io::Path& file, const io::Metadata& notes) {
      if (gathered) return detail::write_checkpoint(file, trainer_.model, {}, *gathered, notes);
      save_checkpoint(file, trainer_.model, trainer_.optimizer, notes);
    });
    save_seconds_ = clock.seconds();
    since_save_ = {};
  }

  AnyTrainer& trainer_;
  Processes& processes_;
  Store& store_;
  SessionOptions options_;
  SessionState state_;
  Index saved_step_ = 0;
  bool was_stopped_ = false;
  detail::Stopwatch since_save_;
  double save_seconds_ = 0;
};

}  // namespace gradus::train
