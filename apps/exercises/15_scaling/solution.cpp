#include <map>

#include "exercises/15_scaling/task.hpp"

namespace gradus::course {

Index steps_for(double flops, double parameters, Index tokens_per_step) {
  return std::llround(flops / (6 * parameters * static_cast<double>(tokens_per_step)));
}

PowerLaw fit_power_law(const std::vector<double>& x, const std::vector<double>& y) {
  double mean_x = 0, mean_y = 0, covariance = 0, variance = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    mean_x += std::log(x[i]) / static_cast<double>(x.size());
    mean_y += std::log(y[i]) / static_cast<double>(x.size());
  }
  for (std::size_t i = 0; i < x.size(); ++i) {
    covariance += (std::log(x[i]) - mean_x) * (std::log(y[i]) - mean_y);
    variance += std::pow(std::log(x[i]) - mean_x, 2);
  }
  const double slope = covariance / variance;
  return {std::exp(mean_y - slope * mean_x), slope};
}

std::vector<Run> frontier(const std::vector<Run>& runs) {
  std::map<double, Run> by_budget;
  for (const Run& run : runs) {
    if (!by_budget.contains(run.flops) || run.loss < by_budget[run.flops].loss) by_budget[run.flops] = run;
  }
  std::vector<Run> best;
  best.reserve(by_budget.size());
  for (const auto& [flops, run] : by_budget) best.push_back(run);
  return best;
}

Run predict(const std::vector<Run>& runs, double flops) {
  std::vector<double> budgets, sizes, losses;
  for (const Run& run : frontier(runs)) {
    budgets.push_back(run.flops);
    sizes.push_back(run.parameters);
    losses.push_back(run.loss);
  }
  const auto extend = [&](const PowerLaw& law) { return law.scale * std::pow(flops, law.exponent); };
  return {flops, extend(fit_power_law(budgets, sizes)), extend(fit_power_law(budgets, losses))};
}

}  // namespace gradus::course
