#include "compare_ffn/report/sweep.hpp"

#include "common/pages/figure.hpp"
#include "compare_ffn/report/scaling_law.hpp"

namespace gradus::apps {

namespace {

std::vector<double> final_losses(const VariantRuns& runs) {
  std::vector<double> losses;
  for (const Trial& trial : runs.trials) {
    if (!trial.history.has_diverged()) losses.push_back(trial.history.loss);
  }
  return losses;
}

/// The first key is the axis, and each variant has a line for each value of the others.
Chart sweep_chart(const std::vector<VariantRuns>& all_runs) {
  std::vector<std::string> values;
  for (const VariantRuns& runs : all_runs) {
    if (const std::string& value = runs.variant->point.front().second; std::ranges::count(values, value) == 0)
      values.push_back(value);
  }
  const auto number = [](const std::string& text) {
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    return *end == '\0' ? value : NAN;
  };
  const bool are_numbers =
      std::ranges::all_of(values, [&](const std::string& value) { return std::isfinite(number(value)); });
  if (are_numbers) std::ranges::sort(values, {}, number);
  std::string axis = all_runs.front().variant->point.front().first;
  std::vector<figure::Series> lines;
  for (std::size_t place = 0; place < values.size(); ++place) {
    if (!are_numbers) axis += fmt::format("{} {} is {}", place == 0 ? ":" : ",", place + 1, values[place]);
    for (const VariantRuns& runs : all_runs) {
      const Assignments& point = runs.variant->point;
      if (point.front().second != values[place]) continue;
      std::string name = runs.variant->name;
      for (auto other = point.begin() + 1; other != point.end(); ++other)
        name += " " + other->first + "=" + other->second;
      if (std::ranges::count(lines, name, &figure::Series::name) == 0) lines.push_back({name});
      std::ranges::find(lines, name, &figure::Series::name)
          ->add_spread(are_numbers ? number(values[place]) : static_cast<double>(place + 1), final_losses(runs));
    }
  }
  return {"sweep.svg", figure::lines({"The sweep", axis, "Validation loss: the seeds' mean and range"}, lines)};
}

/// None if two runs have the same size and budget, since then the sweep is of something else.
std::vector<ScalingPoint> scaling_points(const std::vector<VariantRuns>& all_runs, const std::string& name) {
  std::vector<ScalingPoint> points;
  std::set<std::pair<double, double>> seen;
  for (const VariantRuns& runs : all_runs) {
    if (runs.variant->name != name || runs.diverged() > 0) continue;
    points.push_back(
        {static_cast<double>(runs.variant->parameters), runs.plan().tokens(), mean_of(final_losses(runs))});
    if (!seen.emplace(points.back().parameters, points.back().tokens).second) return {};
  }
  return points;
}

}  // namespace

SweepReport::SweepReport(const std::vector<VariantRuns>& all_runs)
    : laws{{{"Variant", "N0", "D0", "E", "A", "alpha", "B", "beta", "Left out: loss", "Predicted", "Error"}}} {
  if (all_runs.front().variant->point.empty()) return;
  charts.push_back(sweep_chart(all_runs));
  std::vector<figure::Series> residuals;
  for (const VariantRuns& runs : all_runs) {
    const std::string& name = runs.variant->name;
    std::vector<ScalingPoint> points =
        runs.variant->baseline == 0 ? scaling_points(all_runs, name) : std::vector<ScalingPoint>{};
    const auto fit = ScalingFit::of(points);
    if (!fit) continue;
    auto& row = laws.rows.emplace_back(
        std::vector{name, count_text(fit->law.parameters_unit), count_text(fit->law.tokens_unit)});
    Json& json = laws_json.emplace_back(Json{{"name", name},
                                             {"N0", fit->law.parameters_unit},
                                             {"D0", fit->law.tokens_unit},
                                             {"left_out",
                                              {{"parameters", fit->left_out.parameters},
                                               {"tokens", fit->left_out.tokens},
                                               {"val_loss", fit->left_out.loss},
                                               {"predicted", fit->predicted}}}});
    for (std::size_t i = 0; i < ScalingLaw::kNames.size(); ++i) {
      row.push_back(fmt::format("{:.3f} ({:.3f} to {:.3f})", fit->law.values[i], fit->low[i], fit->high[i]));
      json[ScalingLaw::kNames[i]] = {{"value", fit->law.values[i]}, {"ci95", {fit->low[i], fit->high[i]}}};
    }
    row.insert(row.end(), {fmt::format("{:.4f}", fit->left_out.loss), fmt::format("{:.4f}", fit->predicted),
                           fmt::format("{:+.4f}", fit->predicted - fit->left_out.loss)});
    std::ranges::sort(points, {}, fit->law);
    residuals.push_back({name});
    for (const ScalingPoint& point : points) residuals.back().add(fit->law(point), point.loss - fit->law(point));
  }
  if (!residuals.empty())
    charts.push_back(
        {"scaling.svg",
         figure::lines({"What the law misses", "The law's loss", "Measured loss minus the law's"}, residuals)});
}

}  // namespace gradus::apps
