#pragma once

// All that train_gpt prints about a run: its plan, its progress, its profile and its result.

#include <optional>
#include <string>

#include "gradus/train/profiler.hpp"
#include "gradus/train/session.hpp"
#include "train_gpt/job.hpp"

namespace gradus::apps {

struct ParameterCounts {
  Index all, trained = 0, sparse = 0;
};

/// What the steps' speed is measured against.
struct Workload {
  double flops_per_token, peak_flops;  ///< The second is of one device, and NaN if it is unknown.
  std::function<bool()> is_recorded;
};

class Reporter {
 public:
  /// `synchronize` is the device's.
  Reporter(const Job& job, ParameterCounts parameters, Workload workload, void (*synchronize)())
      : job_(job), parameters_(parameters), workload_(std::move(workload)), synchronize_(synchronize) {}

  train::SessionOptions with_callbacks(train::SessionOptions options);

  void before_step();
  void after_last_step();

  /// `kept_step` is that of the saved model. Without a score the run was stopped by a signal, and this ends the
  /// program.
  void summarize(Index kept_step, const std::optional<train::Score>& score,
                 const std::optional<std::string>& sample) const;

  [[noreturn]] void fail(const train::Diverged& failure, const std::function<std::string()>& find_cause);

 private:
  bool is_loss_sampled() const;
  const char* loss_name() const { return is_loss_sampled() ? "sampled loss" : "loss"; }
  void print_plan() const;
  void print_result(Index kept_step, const std::optional<train::Score>& score,
                    const std::optional<std::string>& sample) const;
  Index tokens_in_step() const { return job_.recipe.sequences_in_step() * job_.model().context; }
  double tokens_per_second() const;

  const Job& job_;
  ParameterCounts parameters_;
  Workload workload_;
  void (*synchronize_)();
  train::SessionState state_;
  Index first_step_ = 0;
  Index timed_steps_ = 0;
  double timed_seconds_ = 0;
  std::optional<Progress> progress_;
  std::optional<train::Profiler> profiler_;
};

}  // namespace gradus::apps
