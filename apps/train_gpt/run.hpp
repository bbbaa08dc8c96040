#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/cli/stop_request.hpp"
#include "gradus/check/op_site.hpp"
#include "gradus/io/model_folder.hpp"
#include "gradus/train/evaluate.hpp"
#include "gradus/train/metrics_log.hpp"
#include "gradus/train/profiler.hpp"
#include "gradus/train/trainer.hpp"
#include "train_gpt/job.hpp"

namespace gradus::apps {

/// What a run needs from its model, whatever its element type and device.
struct Trainee {
  Index parameters;
  void (*synchronize)();
  std::function<bool()> is_in_step;  ///< With the other processes
  std::function<void(const train::Checkpoint&)> restore;
  std::function<void()> conclude;  ///< Makes the model compute as it will after it is loaded.
  std::function<void(Index step, Index previous_step, const io::Metadata& notes)> save_checkpoint;
  std::function<void()> save_model;
  std::function<train::Score(const train::EvaluateOptions&)> validate;
  std::function<std::vector<Index>(const std::vector<Index>& prompt, Index count)> sample;
  std::function<detail::ParameterNames()> parameter_names;
  std::function<void(Index step, detail::FunctionRef<detail::FunctionRef<>> watch)> repeat_failed_step;
};

/// All that surrounds the training loop: progress, metrics, validation, checkpoints and the summary.
class Run {
 public:
  /// Continues from the job's checkpoint, or starts a new run.
  Run(Job& job, Trainee trainee);

  /// Updates so far
  Index step() const { return step_; }
  bool goes_on() const;

  /// Whether a signal has come to any process. They must all ask together.
  bool must_stop();

  void finish_step(const train::StepResult& result);

  /// Saves, and prints the result.
  void finish();

 private:
  /// Nothing if `may_stop` and a signal has come.
  std::optional<train::Score> validate(Index most_tokens, bool may_stop = true);
  void validate_if_due();
  std::string cause_of_non_finite(detail::FunctionRef<> work) const;
  bool is_time_to_save() const;
  void log(std::initializer_list<std::pair<const char*, double>> values);
  void save();
  std::optional<std::string> sample() const;
  void report(const std::optional<train::Score>& score) const;
  Index tokens_in_step() const { return job_.recipe.sequences_in_step() * job_.model().context; }
  double tokens_per_second() const;

  Job& job_;
  Trainee trainee_;
  StopRequest stop_request_;
  Index step_ = 0, first_step_ = 0, saved_step_ = 0, previous_saved_step_ = 0;
  int signal_number_ = 0;           // As all processes have agreed
  bool validation_is_due_ = false;  // Of the last step. A signal puts it off until the run resumes.
  double smooth_loss_ = 0;
  std::optional<train::MetricsLog> metrics_;  // The leader's
  std::optional<Progress> progress_;
  std::optional<train::Profiler> profiler_;
  Stopwatch since_step_, since_save_;
  double training_seconds_ = 0, save_seconds_ = 0;
};

}  // namespace gradus::apps
