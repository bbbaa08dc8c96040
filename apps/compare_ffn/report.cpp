#include "compare_ffn/report.hpp"

#include "common/embedded.hpp"
#include "common/pages/markup.hpp"
#include "common/pages/page.hpp"
#include "compare_ffn/charts.hpp"
#include "compare_ffn/folder.hpp"
#include "compare_ffn/table.hpp"

namespace gradus::apps {

namespace {

using AllRuns = std::vector<VariantRuns>;

/// With no sign of a number that does not exist.
std::string shown(double value, const char* format = "{}") {
  return std::isfinite(value) ? fmt::format(fmt::runtime(format), value) : "";
}

struct Summary {
  Summary(const VariantRuns& variant_runs, bool is_baseline)
      : test(variant_runs.test()),
        loss(variant_runs.mean([](const History& history) { return history.loss; })),
        seconds(variant_runs.mean([](const History& history) { return history.seconds; })),
        live(
            variant_runs.mean([](const History& history) { return static_cast<double>(history.live_parameters); })),
        verdict(variant_runs.diverged() > 0 ? "diverged"
                : is_baseline               ? "baseline"
                                            : test.verdict()) {
    const Plan& plan = variant_runs.plan();
    flops = 6 * live + static_cast<double>(6 * plan.model.layers * plan.model.dim * plan.model.context);
    tokens_per_s = static_cast<double>(plan.recipe.steps * plan.tokens_in_step()) / seconds;
  }

  PairedTest test;
  double loss, seconds, live, flops, tokens_per_s;
  std::string verdict;
};

ReportTable results_table(const AllRuns& all_runs) {
  ReportTable table{{{"Variant", "Loss", "Difference", "95% interval", "Verdict", "Detectable", "Rate", "Seconds",
                      "Hidden", "Parameters", "Live", "MFLOPs a token"}}};
  for (const VariantRuns& variant_runs : all_runs) {
    const bool is_baseline = &variant_runs == &all_runs.front();
    const Summary s(variant_runs, is_baseline);
    const PairedTest test = is_baseline ? PairedTest({}) : s.test;
    const std::string failures = fmt::format(" on {} of {}", variant_runs.diverged(), variant_runs.trials.size());
    table.rows.push_back({variant_runs.variant->label, shown(s.loss, "{:.4f}"), shown(test.mean, "{:+.4f}"),
                          shown(test.low, "{:+.4f} to ") + shown(test.high, "{:+.4f}"),
                          s.verdict + (variant_runs.diverged() > 0 ? failures : ""),
                          shown(test.detectable, "{:.4f}"), shown(variant_runs.plan().recipe.peak_lr()),
                          shown(s.seconds, "{:.1f}"), std::to_string(variant_runs.plan().model.hidden),
                          std::to_string(variant_runs.variant->parameters), shown(s.live, "{:.0f}"),
                          shown(s.flops / 1e6, "{:.2f}")});
  }
  return table;
}

ReportTable seeds_table(const AllRuns& all_runs) {
  ReportTable table{{{"Variant"}}};
  for (const Trial& trial : all_runs.front().trials)
    table.rows[0].push_back(fmt::format("Seed {}", trial.plan.seed));
  for (const VariantRuns& variant_runs : all_runs) {
    auto& row = table.rows.emplace_back(1, variant_runs.variant->label);
    for (const Trial& trial : variant_runs.trials) row.push_back(trial.history.outcome());
  }
  return table;
}

ReportTable search_table(const Comparison& comparison, const AllRuns& all_runs) {
  ReportTable table{{{"Variant"}}};
  for (const double rate : comparison.rates) table.rows[0].push_back(fmt::format("Rate {}", rate));
  for (const VariantRuns& variant_runs : all_runs) {
    if (variant_runs.search_losses.empty()) continue;
    auto& row = table.rows.emplace_back(1, variant_runs.variant->label);
    for (const double loss : variant_runs.search_losses)
      row.push_back(std::isfinite(loss) ? shown(loss, "{:.4f}") : "diverged");
  }
  return table;
}

Json results_json(const Comparison& comparison, const AllRuns& all_runs) {
  Json variants = Json::array();
  for (const VariantRuns& variant_runs : all_runs) {
    const Summary s(variant_runs, &variant_runs == &all_runs.front());
    Json losses = Json::array(), models = Json::array();
    for (const Trial& trial : variant_runs.trials) {
      losses.push_back(trial.history.loss);
      if (comparison.saves_models && !trial.history.has_diverged()) models.push_back(trial.model_folder().string());
    }
    variants.push_back({{"name", variant_runs.variant->label},
                        {"ffn", variant_runs.plan().model.ffn},
                        {"hidden", variant_runs.plan().model.hidden},
                        {"parameters", variant_runs.variant->parameters},
                        {"live_parameters", s.live},
                        {"flops_per_token", s.flops},
                        {"seconds", s.seconds},
                        {"tokens_per_s", s.tokens_per_s},
                        {"lr", variant_runs.plan().recipe.peak_lr()},
                        {"lr_at_edge", variant_runs.is_at_edge},
                        {"search_losses", variant_runs.search_losses},
                        {"losses", losses},
                        {"models", models},
                        {"diverged", variant_runs.diverged()},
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
void write_csv_files(const io::Path& folder, const AllRuns& all_runs) {
  ReportTable results{{{"name", "hidden", "parameters", "live_parameters", "flops_per_token", "seconds",
                        "tokens_per_s", "lr", "val_loss", "delta", "ci95_low", "ci95_high", "verdict"}}};
  ReportTable runs{{{"name", "seed", "steps", "seconds", "val_loss", "diverged"}}};
  ReportTable curves{{{"name", "seed", "tokens", "seconds", "val_loss"}}};
  for (const VariantRuns& variant_runs : all_runs) {
    const Summary s(variant_runs, &variant_runs == &all_runs.front());
    const std::string& name = variant_runs.variant->label;
    results.rows.push_back({name, std::to_string(variant_runs.plan().model.hidden),
                            std::to_string(variant_runs.variant->parameters), shown(s.live), shown(s.flops),
                            shown(s.seconds), shown(s.tokens_per_s), shown(variant_runs.plan().recipe.peak_lr()),
                            shown(s.loss), shown(s.test.mean), shown(s.test.low), shown(s.test.high), s.verdict});
    for (const Trial& trial : variant_runs.trials) {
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

std::vector<std::string> warnings_about(const Comparison& comparison, const AllRuns& all_runs) {
  std::vector<std::string> all;
  if (comparison.seeds < 2) all.emplace_back("One seed gives no interval; use --seeds 3 or more.");
  if (const double epochs = epochs_of(all_runs.front().plan()); epochs > 1)
    all.push_back(fmt::format("A run reads the data {:.1f} times, so overfitting may decide the result.", epochs));
  for (const VariantRuns& variant_runs : all_runs) {
    const Variant& variant = *variant_runs.variant;
    const double gap =
        static_cast<double>(variant.parameters) / static_cast<double>(all_runs[0].variant->parameters) - 1;
    if (std::abs(gap) > 0.01)
      all.push_back(fmt::format("{} has its own width, and {:+.1f}% in parameters.", variant.label, 100 * gap));
    if (variant_runs.is_at_edge) {
      all.push_back(fmt::format("The best rate for {}, {}, is at the edge of --lrs; widen the range.",
                                variant.label, variant_runs.plan().recipe.peak_lr()));
    }
    if (variant_runs.diverged() > 0) {
      all.push_back(fmt::format("{} diverged on {} of {} seeds, which its means and differences leave out.",
                                variant.label, variant_runs.diverged(), comparison.seeds));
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
      epochs_of(plan), io::shareable_path(plan.corpus.train.name()), comparison.common.dtype,
      comparison.common.device == "cpu" ? "CPU" : "GPU", plan.corpus.validation.size() - 1);
}

}  // namespace

void publish_report(const Comparison& comparison, const AllRuns& all_runs) {
  const io::Path& folder = comparison.out;
  const ReportTable results = results_table(all_runs), seeds = seeds_table(all_runs),
                    search = search_table(comparison, all_runs);
  const bool has_search = search.rows.size() > 1;
  write_csv_files(folder, all_runs);
  if (has_search) {
    write_report_file(folder, "search.csv", search.csv());
  } else {
    remove_report_file(folder, "search.csv");
  }
  write_report_file(folder, "results.tex", results.latex());

  std::string figures, warnings;
  for (const Chart& chart : comparison_charts(all_runs)) {
    write_report_file(folder, chart.file, chart.svg);
    figures += chart.svg;
  }
  for (const std::string& warning : warnings_about(comparison, all_runs)) {
    note(warning);
    warnings += "<p class=\"warning\">" + escaped(warning) + "</p>\n";
  }
  const std::string search_section =
      "<h2>The search for rates</h2>\n<p>Losses on the end of the training data, from runs that did not train on "
      "it, "
      "with seeds of their own.</p>\n<div class=\"scrolls fits\" tabindex=\"0\">" +
      search.html() + "</div>";
  const std::string body =
      filled(embedded::report_html(), {{"setting", escaped(setting_text(comparison, all_runs.front().plan()))},
                                       {"warnings", warnings},
                                       {"results", results.html()},
                                       {"figures", figures},
                                       {"seeds", seeds.html()},
                                       {"search", has_search ? search_section : ""},
                                       {"command", escaped(comparison.command)},
                                       {"settings", escaped(comparison.to_shareable_toml())}});
  write_report_file(folder, "report.html", whole_page("Feedforward layers compared", body));

  if (comparison.common.json) return print_json(results_json(comparison, all_runs));
  print(fmt::format("{}{}\n{}\nThe report is {}\n", has_search ? search.markdown() + "\n" : "", seeds.markdown(),
                    results.markdown(), (folder / "report.html").string()));
}

}  // namespace gradus::apps
