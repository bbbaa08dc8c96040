#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "compare_ffn/request.hpp"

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

  bool has_diverged() const { return is_finished && !std::isfinite(loss); }
  std::string outcome() const {
    return has_diverged() ? fmt::format("diverged after {} steps", steps) : fmt::format("{:.4f}", loss);
  }
};

/// One run of a comparison. Its files are named by a digest of its plan, so a later command finds them.
class Trial {
 public:
  /// Reads what an earlier command left of it.
  Trial(const Comparison& comparison, const Contender& contender, Plan its_plan);

  /// Trains to the end. After a signal, it saves and returns early.
  void run(const Engine& engine, const std::function<void()>& on_step);

  Index steps_left() const { return history.is_finished ? 0 : plan.recipe.steps - history.steps; }
  io::Path model_folder() const { return file(""); }

  std::string label;
  Plan plan;
  History history;

 private:
  io::Path file(const char* extension) const { return comparison_->runs_folder() / (name_ + extension); }
  void finish(const Learner& learner, bool has_diverged);

  const Comparison* comparison_;
  std::string name_;
};

}  // namespace gradus::apps
