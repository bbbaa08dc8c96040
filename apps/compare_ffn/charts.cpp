#include "compare_ffn/charts.hpp"

#include "common/pages/figure.hpp"

namespace gradus::apps {

std::vector<Chart> comparison_charts(const std::vector<Standing>& standings) {
  std::vector<figure::Estimate> estimates;
  std::vector<figure::Series> by_tokens, by_time, gaps;
  for (const Standing& standing : standings) {
    const std::string name = standing.contender->label + (standing.diverged() > 0 ? " (diverged)" : "");
    const PairedTest test = standing.test();
    if (&standing != &standings.front())
      estimates.push_back({name, test.low, test.mean, test.high, standing.differences});

    for (auto* chart : {&by_tokens, &by_time, &gaps}) chart->push_back({name});
    const auto whole =
        std::ranges::find_if(standing.trials, [](const Trial& t) { return !t.history.has_diverged(); });
    for (std::size_t i = 0; whole != standing.trials.end() && i < whole->history.curve.size(); ++i) {
      const auto tokens = static_cast<double>(whole->history.curve[i].step * standing.plan().tokens_in_step());
      const double loss = standing.mean([i](const History& history) { return history.curve.at(i).loss; });
      by_tokens.back().add(tokens, loss);
      by_time.back().add(standing.mean([i](const History& history) { return history.curve.at(i).seconds; }), loss);
      const figure::Series& baseline = by_tokens.front();
      if (i < baseline.x.size() && baseline.x[i] == tokens) gaps.back().add(tokens, loss - baseline.y[i]);
    }
  }
  const std::string axis = "Validation loss, mean over the seeds";
  return {{"intervals.svg", figure::intervals({"Difference from " + standings.front().contender->label,
                                               "Nats, with the 95% interval; rings are single seeds"},
                                              estimates)},
          {"gap_by_tokens.svg",
           figure::lines({"The gap during training", "Tokens", "Loss minus the baseline's"}, gaps)},
          {"loss_by_tokens.svg", figure::lines({"Loss against tokens", "Tokens", axis}, by_tokens)},
          {"loss_by_time.svg", figure::lines({"Loss against wall time", "Seconds of training", axis}, by_time)}};
}

}  // namespace gradus::apps
