#include "compare_ffn/charts.hpp"

#include "common/pages/figure.hpp"

namespace gradus::apps {

std::vector<Chart> comparison_charts(const std::vector<VariantRuns>& results) {
  std::vector<figure::Estimate> estimates;
  std::vector<figure::Series> by_tokens, by_time, gaps;
  for (const VariantRuns& variant_runs : results) {
    const std::string name = variant_runs.variant->label + (variant_runs.diverged() > 0 ? " (diverged)" : "");
    const PairedTest test = variant_runs.test();
    if (&variant_runs != &results.front())
      estimates.push_back({name, test.low, test.mean, test.high, variant_runs.differences});

    for (auto* chart : {&by_tokens, &by_time, &gaps}) chart->push_back({name});
    const auto whole =
        std::ranges::find_if(variant_runs.trials, [](const Trial& t) { return !t.history.has_diverged(); });
    for (std::size_t i = 0; whole != variant_runs.trials.end() && i < whole->history.curve.size(); ++i) {
      const auto tokens = static_cast<double>(whole->history.curve[i].step * variant_runs.plan().tokens_in_step());
      const double loss = variant_runs.mean([i](const History& history) { return history.curve.at(i).loss; });
      by_tokens.back().add(tokens, loss);
      by_time.back().add(variant_runs.mean([i](const History& history) { return history.curve.at(i).seconds; }),
                         loss);
      const figure::Series& baseline = by_tokens.front();
      if (i < baseline.x.size() && baseline.x[i] == tokens) gaps.back().add(tokens, loss - baseline.y[i]);
    }
  }
  const std::string axis = "Validation loss, mean over the seeds";
  return {{"intervals.svg", figure::intervals({"Difference from " + results.front().variant->label,
                                               "Nats, with the 95% interval; rings are single seeds"},
                                              estimates)},
          {"gap_by_tokens.svg",
           figure::lines({"The gap during training", "Tokens", "Loss minus the baseline's"}, gaps)},
          {"loss_by_tokens.svg", figure::lines({"Loss against tokens", "Tokens", axis}, by_tokens)},
          {"loss_by_time.svg", figure::lines({"Loss against wall time", "Seconds of training", axis}, by_time)}};
}

}  // namespace gradus::apps
