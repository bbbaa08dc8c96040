#pragma once

// Where a Session keeps its checkpoints and metrics: the interface, and its implementation as a run folder.

#include <functional>
#include <optional>
#include <string>

#include "gradus/train/metrics_log.hpp"
#include "gradus/train/parallel/processes.hpp"
#include "gradus/train/run_folder.hpp"

namespace gradus::train {

/// What a session needs to resume, beside the tensors of the model and the optimiser.
struct SessionState {
  Index step = 0;                  ///< Updates so far
  double train_loss = 0;           ///< A moving average over about ten steps
  bool validation_is_due = false;  ///< Of the last step. A stop puts it off until the run resumes.
};

class Store {
 public:
  using LoadTensors = std::function<void(const Checkpoint&)>;
  using SaveTensors = std::function<void(const io::Path& file, const io::Metadata& notes)>;
  using Metrics = nn::NamedNumbers;

  virtual ~Store() = default;

  /// Comes before `resume`. `identity()` gives the run's recipe and a checksum of its data, by name.
  virtual void identify(const std::function<io::Metadata()>& /*identity*/) {}

  /// Passes the latest checkpoint to `load`; gives nothing in a new run. Every process calls it.
  virtual std::optional<SessionState> resume(Processes& processes, const LoadTensors& load) = 0;

  // Only the leading process calls these.
  virtual void save(const SessionState& state, const SaveTensors& save_tensors) = 0;
  virtual void log(Index /*step*/, const Metrics& /*values*/) {}
};

/// A folder with the two latest checkpoints and metrics.jsonl. It is locked while the store lives.
class RunStore : public Store {
 public:
  /// A checkpoint of another recipe or other data is refused, and so is one with other `settings`, which is any
  /// text.
  explicit RunStore(const io::Path& folder, const std::string& settings = "")
      : notes_{{"settings", settings}}, folder_(folder), lock_(folder) {}

  void identify(const std::function<io::Metadata()>& identity) override {
    for (const auto& [name, value] : identity()) notes_["run's " + name] = value;
  }

  std::optional<SessionState> resume(Processes& processes, const LoadTensors& load) override {
    if (processes.leads()) lock_.lock();
    const auto checkpoint = folder_.newest_checkpoint([](const Error& /*damage*/) {});
    const std::string name = folder_.path().string();
    require(processes.agree_on(checkpoint ? checkpoint->note("step") : "none"), "run",
            "the processes see different checkpoints in {}; they must all share that folder", name);
    if (!checkpoint) {
      require(!exists(folder_.metrics()) || is_empty(folder_.metrics()), "run",
              "{} has metrics but no checkpoint to resume from; choose another folder", name);
      return std::nullopt;
    }
    require(checkpoint->note("settings") == notes_.at("settings"), "run",
            "{} holds a run with other settings; choose another folder", name);
    for (const auto& [key, value] : notes_) {
      if (!checkpoint->has_note(key) || checkpoint->note(key) == value) continue;
      fail("run", "{} holds a run with other settings; choose another folder. The {} was {}, and is now {}", name,
           key, checkpoint->note(key), value);
    }
    detail::require_replaceable(folder_.metrics(), detail::kMetrics);
    load(*checkpoint);
    return continue_from(*checkpoint);
  }

  void save(const SessionState& state, const SaveTensors& save_tensors) override {
    if (state.step > saved_step_) previous_step_ = std::exchange(saved_step_, state.step);
    io::Metadata notes = notes_;
    notes.insert({{"step", std::to_string(state.step)},
                  {"train_loss", fmt::format("{}", state.train_loss)},
                  {"metrics_bytes", std::to_string(metrics().sync())},
                  {"validation_is_due", state.validation_is_due ? "true" : "false"}});
    folder_.save(state.step, previous_step_, [&](const io::Path& file) { save_tensors(file, notes); });
  }

  void log(Index step, const Metrics& values) override { metrics().add(step, values); }

 protected:
  /// Later metrics follow those that the checkpoint had seen.
  SessionState continue_from(const Checkpoint& checkpoint) {
    saved_step_ = std::stoll(checkpoint.note("step"));
    metrics_bytes_ = std::stoll(checkpoint.note("metrics_bytes"));
    return {saved_step_, std::stod(checkpoint.note("train_loss")),
            checkpoint.has_note("validation_is_due") && checkpoint.note("validation_is_due") == "true"};
  }

  /// For a run that is written in one place and then moved, before its first metrics.
  void write_to(const io::Path& folder) {
    folder_ = RunFolder(folder);
    metrics_.reset();
  }

  /// Opening it drops the lines of steps that will be done again.
  MetricsLog& metrics() { return metrics_ ? *metrics_ : metrics_.emplace(folder_.metrics(), metrics_bytes_); }

  io::Metadata notes_;  // For every checkpoint

 private:
  RunFolder folder_, lock_;
  std::optional<MetricsLog> metrics_;
  Index saved_step_ = 0, previous_step_ = 0, metrics_bytes_ = 0;
};

}  // namespace gradus::train
