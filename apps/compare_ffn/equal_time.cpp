#include "compare_ffn/equal_time.hpp"

#include "common/outputs.hpp"
#include "compare_ffn/trial.hpp"
#include "gradus/io/checksum.hpp"

namespace gradus::apps {

namespace {

/// A step's cost may change over a run, and a machine's speed from second to second. So the two take turns, at
/// several points of the run, and the median of the rounds counts.
double time_over_baseline(const Variant& variant, const Variant& baseline) {
  const auto seconds = [](const Variant& timed) { return timed.engine.seconds_in_update(timed.plan, 120); };
  std::vector<double> ratios;
  for (const Stopwatch clock; ratios.empty() || (ratios.size() < 5 && clock.seconds() < 30);) {
    const double own = seconds(variant);
    ratios.push_back(own / seconds(baseline));
  }
  std::ranges::sort(ratios);
  return ratios[ratios.size() / 2];
}

/// Whatever the seed and the rate.
std::string digest_of_work(Plan plan) {
  plan.seed = plan.reseed = 0;
  plan.recipe.lr = 0;
  return fmt::format("{} {} {} {}", digest_of(plan), plan.recipe.batch, plan.recipe.recompute,
                     plan.setup->common.device);
}

}  // namespace

void fit_steps_to_time(Comparison& comparison) {
  for (const auto& variant : comparison.variants) {
    const Variant& baseline = *comparison.variants[variant->baseline];
    const std::string own = digest_of_work(variant->plan), other = digest_of_work(baseline.plan);
    if (own == other) continue;
    detail::Checksum pair;
    pair.add(own + other);
    const io::Path file = comparison.runs_folder() / ("steps-seed0-" + pair.to_string() + ".json");
    Index& steps = variant->plan.recipe.steps;
    if (exists(file) && !comparison.repeats_runs) {
      steps = detail::json_count(detail::json_if_present(file).value("steps", Json()), "steps", file);
      if (steps == 0) detail::reject_file(file, "steps must be positive");
      continue;
    }
    steps = std::max<Index>(std::llround(static_cast<double>(steps) / time_over_baseline(*variant, baseline)), 1);
    if (!comparison.estimates_only) detail::write_output(file, Json{{"format", 1}, {"steps", steps}}.dump() + "\n");
  }
}

}  // namespace gradus::apps
