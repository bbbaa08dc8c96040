#pragma once

// One run of a comparison, and the files in which it is kept.

#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "compare_ffn/request.hpp"
#include "gradus/train/session.hpp"

namespace gradus::apps {

/// How a run went, or has gone so far.
struct History {
  struct Point {
    Index step;
    double seconds, loss;  // The loss is on --eval-tokens of the validation data.
  };

  Index steps = 0;
  double seconds = 0;  ///< Of the updates alone
  std::vector<Point> curve;
  bool is_finished = false;
  double loss = NAN;  ///< On all the validation data. It stays NaN if the run diverged.
  Index live_parameters = 0;
  Fingerprint fingerprint{};  ///< Of the code that ran. It is empty in the runs of release 0.1.
  std::map<std::string, std::map<Index, double>> scalars{};  ///< What the layers reported, at up to 50 steps

  bool has_diverged() const { return is_finished && !std::isfinite(loss); }
  std::string outcome() const {
    return has_diverged() ? fmt::format("diverged after {} steps", steps) : fmt::format("{:.4f}", loss);
  }
};

/// Of all that decides a run's result. 0.1 counted the `label` too.
std::string digest_of(const Plan& plan, Index revision = 0, const std::string& label = "");

/// Its files are named by a digest of its plan, so a later command finds them.
class Trial final : public train::Store {
 public:
  /// Reads what an earlier command left of it.
  Trial(const Comparison& comparison, const Variant& of_variant, Plan trial_plan);

  std::optional<train::SessionState> resume(train::Processes& processes, const LoadTensors& load) override;
  void save(const train::SessionState& state, const SaveTensors& save_tensors) override;

  /// When to validate and to save, with callbacks that fill in `history`.
  train::SessionOptions session_options();

  /// Writes the result, and deletes the checkpoint. `loss` is NaN if the run diverged.
  void finish(double loss, Index live_parameters, const std::function<void(const io::ModelExtras&)>& save_model);

  /// Trials with the same name are the same run.
  const std::string& name() const { return name_; }

  /// At least 1 until the last validation is done.
  Index steps_left() const {
    return history.is_finished ? 0 : std::max<Index>(plan.recipe.steps - history.steps, 1);
  }
  io::Path model_folder() const { return file(""); }

  const Variant* variant;
  Plan plan;
  History history;
  bool follows_other_code = false;  ///< The folder holds this run from before a change to the variant.

 private:
  void read_history();
  io::Path file(const char* extension) const { return comparison_->runs_folder() / (name_ + extension); }

  const Comparison* comparison_;
  std::string name_;
};

}  // namespace gradus::apps
