#include "compare_ffn/report/charts.hpp"

#include "common/pages/figure.hpp"

namespace gradus::apps {

namespace {

constexpr std::size_t kMostScalarCharts = 48;

std::vector<Chart> scalar_charts(const std::vector<VariantRuns>& results) {
  std::map<std::string, std::vector<figure::Series>> by_scalar;
  for (const VariantRuns& runs : results) {
    std::map<std::string, std::map<Index, std::vector<double>>> values;
    for (const Trial& trial : runs.trials) {
      for (const auto& [name, points] : trial.history.scalars) {
        for (const auto& [step, value] : points) values[name][step].push_back(value);
      }
    }
    for (const auto& [name, points] : values) {
      figure::Series& line = by_scalar[name].emplace_back(figure::Series{runs.variant->label});
      for (const auto& [step, of_seeds] : points)
        line.add_spread(static_cast<double>(step * runs.plan().tokens_in_step()), of_seeds);
    }
  }
  std::vector<Chart> charts;
  for (const auto& [name, lines] : by_scalar) {
    if (charts.size() < kMostScalarCharts)
      charts.push_back({"", figure::lines({name, "Tokens", "The seeds' mean and range"}, lines)});
  }
  return charts;
}

}  // namespace

std::vector<Chart> comparison_charts(const std::vector<VariantRuns>& results) {
  std::vector<figure::Estimate> estimates;
  std::vector<figure::Series> by_tokens, by_time, gaps;
  for (const VariantRuns& variant_runs : results) {
    const std::string name = variant_runs.variant->label + (variant_runs.diverged() > 0 ? " (diverged)" : "");
    const PairedTest test = variant_runs.test();
    const VariantRuns& baseline_runs = results[variant_runs.variant->baseline];
    if (!variant_runs.is_baseline)
      estimates.push_back({name, test.low, test.mean, test.high, variant_runs.differences});

    for (auto* chart : {&by_tokens, &by_time, &gaps}) chart->push_back({name});
    const auto whole =
        std::ranges::find_if(variant_runs.trials, [](const Trial& t) { return !t.history.has_diverged(); });
    for (std::size_t i = 0; whole != variant_runs.trials.end() && i < whole->history.curve.size(); ++i) {
      const Index step = whole->history.curve[i].step;
      std::vector<double> losses, differences;
      for (std::size_t seed = 0; seed < variant_runs.trials.size(); ++seed) {
        const History &own = variant_runs.trials[seed].history, &baseline = baseline_runs.trials[seed].history;
        if (own.has_diverged()) continue;
        losses.push_back(own.curve.at(i).loss);
        const auto same = std::ranges::find(
            baseline.curve, step * variant_runs.plan().tokens_in_step(),
            [&](const History::Point& point) { return point.step * baseline_runs.plan().tokens_in_step(); });
        if (!baseline.has_diverged() && same != baseline.curve.end())
          differences.push_back(losses.back() - same->loss);
      }
      const auto tokens = static_cast<double>(step * variant_runs.plan().tokens_in_step());
      by_tokens.back().add_spread(tokens, losses);
      by_time.back().add_spread(
          variant_runs.mean([i](const History& history) { return history.curve.at(i).seconds; }), losses);
      gaps.back().add_spread(tokens, differences);
    }
  }
  const std::string axis = "Validation loss: the seeds' mean and range";
  std::vector<Chart> charts{
      {"intervals.svg", figure::intervals({"Difference from " + results.front().variant->name,
                                           "Nats, with the 95% interval; rings are single seeds"},
                                          estimates)},
      {"gap_by_tokens.svg",
       figure::lines({"The gap during training", "Tokens", "Loss minus the baseline's: the seeds' mean and range"},
                     gaps)},
      {"loss_by_tokens.svg", figure::lines({"Loss against tokens", "Tokens", axis}, by_tokens)},
      {"loss_by_time.svg", figure::lines({"Loss against wall time", "Seconds of training", axis}, by_time)}};
  std::ranges::move(scalar_charts(results), std::back_inserter(charts));
  return charts;
}

}  // namespace gradus::apps
