#include "compare_ffn/report.hpp"

#include "common/embedded.hpp"
#include "common/pages/markup.hpp"
#include "common/pages/page.hpp"
#include "compare_ffn/charts.hpp"
#include "compare_ffn/folder.hpp"
#include "compare_ffn/table.hpp"

namespace gradus::apps {

namespace {

using Standings = std::vector<Standing>;

/// With no sign of a number that does not exist.
std::string shown(double value, const char* format = "{}") {
  return std::isfinite(value) ? fmt::format(fmt::runtime(format), value) : "";
}

struct Summary {
  Summary(const Standing& standing, bool is_baseline)
      : test(standing.test()),
        loss(standing.mean([](const History& history) { return history.loss; })),
        seconds(standing.mean([](const History& history) { return history.seconds; })),
        live(standing.mean([](const History& history) { return static_cast<double>(history.live_parameters); })),
        verdict(standing.diverged() > 0 ? "diverged"
                : is_baseline           ? "baseline"
                                        : test.verdict()) {
    const Plan& plan = standing.plan();
    flops = 6 * live + static_cast<double>(6 * plan.model.layers * plan.model.dim * plan.model.context);
    tokens_per_s = static_cast<double>(plan.recipe.steps * plan.tokens_in_step()) / seconds;
  }

  PairedTest test;
  double loss, seconds, live, flops, tokens_per_s;
  std::string verdict;
};

ReportTable results_table(const Standings& standings) {
  ReportTable table{{{"Variant", "Loss", "Difference", "95% interval", "Verdict", "Detectable", "Rate", "Seconds",
                      "Hidden", "Parameters", "Live", "MFLOPs a token"}}};
  for (const Standing& standing : standings) {
    const bool is_baseline = &standing == &standings.front();
    const Summary s(standing, is_baseline);
    const PairedTest test = is_baseline ? PairedTest({}) : s.test;
    const std::string failures = fmt::format(" on {} of {}", standing.diverged(), standing.trials.size());
    table.rows.push_back({standing.contender->label, shown(s.loss, "{:.4f}"), shown(test.mean, "{:+.4f}"),
                          shown(test.low, "{:+.4f} to ") + shown(test.high, "{:+.4f}"),
                          s.verdict + (standing.diverged() > 0 ? failures : ""), shown(test.detectable, "{:.4f}"),
                          shown(standing.plan().recipe.peak_lr()), shown(s.seconds, "{:.1f}"),
                          std::to_string(standing.plan().model.hidden),
                          std::to_string(standing.contender->parameters), shown(s.live, "{:.0f}"),
                          shown(s.flops / 1e6, "{:.2f}")});
  }
  return table;
}

ReportTable seeds_table(const Standings& standings) {
  ReportTable table{{{"Variant"}}};
  for (const Trial& trial : standings.front().trials)
    table.rows[0].push_back(fmt::format("Seed {}", trial.plan.seed));
  for (const Standing& standing : standings) {
    auto& row = table.rows.emplace_back(1, standing.contender->label);
    for (const Trial& trial : standing.trials) row.push_back(trial.history.outcome());
  }
  return table;
}

ReportTable search_table(const Comparison& comparison, const Standings& standings) {
  ReportTable table{{{"Variant"}}};
  for (const double rate : comparison.rates) table.rows[0].push_back(fmt::format("Rate {}", rate));
  for (const Standing& standing : standings) {
    if (standing.search_losses.empty()) continue;
    auto& row = table.rows.emplace_back(1, standing.contender->label);
    for (const double loss : standing.search_losses)
      row.push_back(std::isfinite(loss) ? shown(loss, "{:.4f}") : "diverged");
  }
  return table;
}

Json results_json(const Comparison& comparison, const Standings& standings) {
  Json variants = Json::array();
  for (const Standing& standing : standings) {
    const Summary s(standing, &standing == &standings.front());
    Json losses = Json::array(), models = Json::array();
    for (const Trial& trial : standing.trials) {
      losses.push_back(trial.history.loss);
      if (comparison.saves_models && !trial.history.has_diverged()) models.push_back(trial.model_folder().string());
    }
    variants.push_back({{"name", standing.contender->label},
                        {"ffn", standing.plan().model.ffn},
                        {"hidden", standing.plan().model.hidden},
                        {"parameters", standing.contender->parameters},
                        {"live_parameters", s.live},
                        {"flops_per_token", s.flops},
                        {"seconds", s.seconds},
                        {"tokens_per_s", s.tokens_per_s},
                        {"lr", standing.plan().recipe.peak_lr()},
                        {"lr_at_edge", standing.is_at_edge},
                        {"search_losses", standing.search_losses},
                        {"losses", losses},
                        {"models", models},
                        {"diverged", standing.diverged()},
                        {"val_loss", s.loss},
                        {"delta", s.test.mean},
                        {"ci95", std::isfinite(s.test.low) ? Json{s.test.low, s.test.high} : Json()},
                        {"detectable", s.test.detectable},
                        {"verdict", s.verdict}});
  }
  return {{"variants", variants},
          {"report", (comparison.out / "report.html").string()},
          {"device", comparison.common.device},
          {"dtype", comparison.common.dtype}};
}

/// The numbers at full precision, for other programs.
void write_csv_files(const io::Path& folder, const Standings& standings) {
  ReportTable results{{{"name", "hidden", "parameters", "live_parameters", "flops_per_token", "seconds",
                        "tokens_per_s", "lr", "val_loss", "delta", "ci95_low", "ci95_high", "verdict"}}};
  ReportTable runs{{{"name", "seed", "steps", "seconds", "val_loss", "diverged"}}};
  ReportTable curves{{{"name", "seed", "tokens", "seconds", "val_loss"}}};
  for (const Standing& standing : standings) {
    const Summary s(standing, &standing == &standings.front());
    const std::string& name = standing.contender->label;
    results.rows.push_back({name, std::to_string(standing.plan().model.hidden),
                            std::to_string(standing.contender->parameters), shown(s.live), shown(s.flops),
                            shown(s.seconds), shown(s.tokens_per_s), shown(standing.plan().recipe.peak_lr()),
                            shown(s.loss), shown(s.test.mean), shown(s.test.low), shown(s.test.high), s.verdict});
    for (const Trial& trial : standing.trials) {
      const History& history = trial.history;
      const std::string seed = std::to_string(trial.plan.seed);
      runs.rows.push_back({name, seed, std::to_string(history.steps), shown(history.seconds), shown(history.loss),
                           history.has_diverged() ? "true" : "false"});
      for (const auto& point : history.curve) {
        curves.rows.push_back({name, seed, std::to_string(point.step * trial.plan.tokens_in_step()),
                               shown(point.seconds), shown(point.loss)});
      }
    }
  }
  write_report_file(folder, "results.csv", results.csv());
  write_report_file(folder, "runs.csv", runs.csv());
  write_report_file(folder, "curves.csv", curves.csv());
}

double epochs_of(const Plan& plan) {
  return static_cast<double>(plan.recipe.steps * plan.tokens_in_step()) /
         static_cast<double>(plan.corpus.train.size());
}

std::vector<std::string> warnings_about(const Comparison& comparison, const Standings& standings) {
  std::vector<std::string> all;
  if (comparison.seeds < 2) all.emplace_back("One seed gives no interval; use --seeds 3 or more.");
  if (const double epochs = epochs_of(standings.front().plan()); epochs > 1)
    all.push_back(fmt::format("A run reads the data {:.1f} times, so overfitting may decide the result.", epochs));
  for (const Standing& standing : standings) {
    const Contender& contender = *standing.contender;
    const double gap =
        static_cast<double>(contender.parameters) / static_cast<double>(standings[0].contender->parameters) - 1;
    if (std::abs(gap) > 0.01)
      all.push_back(fmt::format("{} has its own width, and {:+.1f}% in parameters.", contender.label, 100 * gap));
    if (standing.is_at_edge) {
      all.push_back(fmt::format("The best rate for {}, {}, is at the edge of --lrs; widen the range.",
                                contender.label, standing.plan().recipe.peak_lr()));
    }
    if (standing.diverged() > 0) {
      all.push_back(fmt::format("{} diverged on {} of {} seeds, which its means and differences leave out.",
                                contender.label, standing.diverged(), comparison.seeds));
    }
  }
  return all;
}

std::string setting_text(const Comparison& comparison, const Plan& plan) {
  return fmt::format(
      "{} layers of width {}, trained with {} for {} steps of {} tokens ({:.2g} epochs of {}) in {} on the {}, and "
      "scored on {} other tokens. Within a seed, the variants share the order of the data and all initial weights "
      "outside the feedforward layers.",
      plan.model.layers, plan.model.dim, plan.recipe.optimizer, plan.recipe.steps, plan.tokens_in_step(),
      epochs_of(plan), plan.corpus.train.name(), comparison.common.dtype,
      comparison.common.device == "cpu" ? "CPU" : "GPU", plan.corpus.validation.size() - 1);
}

}  // namespace

void publish_report(const Comparison& comparison, const Standings& standings) {
  const io::Path& folder = comparison.out;
  const ReportTable results = results_table(standings), seeds = seeds_table(standings),
                    search = search_table(comparison, standings);
  const bool has_search = search.rows.size() > 1;
  write_csv_files(folder, standings);
  if (has_search) {
    write_report_file(folder, "search.csv", search.csv());
  } else {
    remove_report_file(folder, "search.csv");
  }
  write_report_file(folder, "results.tex", results.latex());

  std::string figures, warnings;
  for (const Chart& chart : comparison_charts(standings)) {
    write_report_file(folder, chart.file, chart.svg);
    figures += chart.svg;
  }
  for (const std::string& warning : warnings_about(comparison, standings)) {
    note(warning);
    warnings += "<p class=\"warning\">" + escaped(warning) + "</p>\n";
  }
  const std::string search_section =
      "<h2>The search for rates</h2>\n<p>Losses on the end of the training data, from runs that did not train on "
      "it, "
      "with seeds of their own.</p>\n<div class=\"scrolls\" tabindex=\"0\">" +
      search.html() + "</div>";
  const std::string body =
      filled(embedded::report_html(), {{"setting", escaped(setting_text(comparison, standings.front().plan()))},
                                       {"warnings", warnings},
                                       {"results", results.html()},
                                       {"figures", figures},
                                       {"seeds", seeds.html()},
                                       {"search", has_search ? search_section : ""},
                                       {"command", escaped(comparison.command)},
                                       {"settings", escaped(comparison.to_toml())}});
  write_report_file(folder, "report.html", whole_page("Feedforward layers compared", body));

  if (comparison.common.json) return print_json(results_json(comparison, standings));
  print(fmt::format("{}{}\n{}\nThe report is {}\n", has_search ? search.markdown() + "\n" : "", seeds.markdown(),
                    results.markdown(), (folder / "report.html").string()));
}

}  // namespace gradus::apps
