#pragma once

// Runs every variant over its seeds and learning rates, and gathers the results.

#include <vector>

#include "compare_ffn/report/statistics.hpp"
#include "compare_ffn/trial.hpp"

namespace gradus::apps {

/// A variant's runs, and what they add up to.
struct VariantRuns {
  const Variant* variant;
  std::map<double, double> search{};  ///< The loss at each rate; NaN if a run diverged. Empty without a search.
  bool is_at_edge = false;            ///< Its best rate is the lowest or the highest that was tried.
  std::vector<Trial> trials{};        ///< For each seed
  std::vector<double> differences{};  ///< From the baseline, on the seeds where neither diverged
  bool is_baseline = false;
  Index comparisons = 1;  ///< In the whole study

  const Plan& plan() const { return trials.front().plan; }
  PairedTest test() const { return PairedTest(differences, comparisons); }
  Index diverged() const;

  /// The mean over the runs that did not diverge.
  double mean(const std::function<double(const History&)>& measure) const;
};

/// Prints the sizes and a time estimate, then runs all that is unfinished. The result is in the order of the
/// variants, with their losses scaled. It is empty after --estimate.
std::vector<VariantRuns> run_study(Comparison& comparison, const EngineOf& engine_of);

}  // namespace gradus::apps
