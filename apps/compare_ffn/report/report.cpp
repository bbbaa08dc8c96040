#include "compare_ffn/report/report.hpp"

#include <set>

#include "common/embedded.hpp"
#include "common/pages/markup.hpp"
#include "common/pages/page.hpp"
#include "compare_ffn/folder.hpp"
#include "compare_ffn/report/sweep.hpp"

namespace gradus::apps {

namespace {

using AllRuns = std::vector<VariantRuns>;

/// With no sign of a number that does not exist.
std::string shown(double value, const char* format = "{}") {
  return std::isfinite(value) ? fmt::format(fmt::runtime(format), value) : "";
}

struct Summary {
  explicit Summary(const VariantRuns& variant_runs)
      : test(variant_runs.test()),
        loss(variant_runs.mean([](const History& history) { return history.loss; })),
        seconds(variant_runs.mean([](const History& history) { return history.seconds; })),
        live(
            variant_runs.mean([](const History& history) { return static_cast<double>(history.live_parameters); })),
        verdict(variant_runs.diverged() > 0 ? "diverged"
                : variant_runs.is_baseline  ? "baseline"
                                            : test.verdict()) {
    flops = variant_runs.variant->flops_per_token;
    tokens_per_s = variant_runs.plan().tokens() / seconds;
  }

  PairedTest test;
  double loss, seconds, live, flops, tokens_per_s;
  std::string verdict;
};

ReportTable results_table(const AllRuns& all_runs) {
  ReportTable table{{{"Variant", "Loss", "Difference", "95% interval", "Verdict", "Detectable", "Rate", "Steps",
                      "Seconds", "Hidden", "Parameters", "Live", "MFLOPs a token"}}};
  for (const VariantRuns& variant_runs : all_runs) {
    const Summary s(variant_runs);
    const bool lacks_search =
        !variant_runs.is_baseline &&
        (variant_runs.search.empty() || all_runs[variant_runs.variant->baseline].search.empty());
    const PairedTest test = variant_runs.is_baseline ? PairedTest({}) : s.test;
    const std::string failures = fmt::format(" on {} of {}", variant_runs.diverged(), variant_runs.trials.size());
    table.rows.push_back(
        {variant_runs.variant->label, shown(s.loss, "{:.4f}"), shown(test.mean, "{:+.4f}"),
         shown(test.low, "{:+.4f} to ") + shown(test.high, "{:+.4f}"),
         s.verdict + (variant_runs.diverged() > 0 ? failures : "") + (lacks_search ? ", with no search" : ""),
         shown(test.detectable, "{:.4f}"), shown(variant_runs.plan().recipe.peak_lr(), "{:.4g}"),
         std::to_string(variant_runs.plan().recipe.steps), shown(s.seconds, "{:.1f}"),
         std::to_string(variant_runs.plan().model.hidden), std::to_string(variant_runs.variant->parameters),
         shown(s.live, "{:.0f}"), shown(s.flops / 1e6, "{:.2f}")});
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

ReportTable search_table(const AllRuns& all_runs) {
  std::set<double> rates;
  for (const VariantRuns& variant_runs : all_runs) {
    for (const auto& tried : variant_runs.search) rates.insert(tried.first);
  }
  ReportTable table{{{"Variant"}}};
  for (const double rate : rates) table.rows[0].push_back(fmt::format("Rate {:.4g}", rate));
  for (const VariantRuns& variant_runs : all_runs) {
    if (variant_runs.search.empty()) continue;
    auto& row = table.rows.emplace_back(1, variant_runs.variant->label);
    for (const double rate : rates) {
      const auto tried = variant_runs.search.find(rate);
      row.push_back(tried == variant_runs.search.end()
                        ? ""
                        : (std::isfinite(tried->second) ? shown(tried->second, "{:.4f}") : "diverged"));
    }
  }
  return table;
}

ReportTable scalars_table(const AllRuns& all_runs) {
  ReportTable table{{{"name", "scalar", "seed", "tokens", "value"}}, 2};
  for (const VariantRuns& variant_runs : all_runs) {
    for (const Trial& trial : variant_runs.trials) {
      for (const auto& [name, points] : trial.history.scalars) {
        for (const auto& [step, value] : points)
          table.rows.push_back({variant_runs.variant->label, name, std::to_string(trial.plan.seed),
                                std::to_string(step * trial.plan.tokens_in_step()), shown(value)});
      }
    }
  }
  return table;
}

Json results_json(const Comparison& comparison, const AllRuns& all_runs) {
  Json variants = Json::array();
  for (const VariantRuns& variant_runs : all_runs) {
    const Summary s(variant_runs);
    Json losses = Json::array(), models = Json::array(), rates = Json::array(), search_losses = Json::array();
    for (const auto& [rate, loss] : variant_runs.search) {
      rates.push_back(rate);
      search_losses.push_back(loss);
    }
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
                        {"search_lrs", rates},
                        {"search_losses", search_losses},
                        {"steps", variant_runs.plan().recipe.steps},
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
          {"equal", comparison.equal},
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
    const Summary s(variant_runs);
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

double epochs_of(const Plan& plan) { return plan.tokens() / static_cast<double>(plan.corpus.train.size()); }

std::vector<std::string> warnings_about(const Comparison& comparison, const AllRuns& all_runs) {
  std::vector<std::string> all;
  if (comparison.seeds < 2) all.emplace_back("One seed gives no interval; use --seeds 3 or more.");
  double epochs = 0;
  for (const VariantRuns& variant_runs : all_runs) epochs = std::max(epochs, epochs_of(variant_runs.plan()));
  if (epochs > 1)
    all.push_back(fmt::format("A run reads the data {:.1f} times, so overfitting may decide the result.", epochs));
  for (const VariantRuns& variant_runs : all_runs) {
    const Variant& variant = *variant_runs.variant;
    const VariantRuns& baseline = all_runs[variant.baseline];
    const double gap =
        static_cast<double>(variant.parameters) / static_cast<double>(baseline.variant->parameters) - 1;
    if (comparison.equal == "parameters" && std::abs(gap) > 0.01)
      all.push_back(fmt::format("{} has its own width, and {:+.1f}% in parameters.", variant.label, 100 * gap));
    const double lateness = Summary(variant_runs).seconds / Summary(baseline).seconds - 1;
    if (comparison.equal == "time" && std::abs(lateness) > 0.1)
      all.push_back(
          fmt::format("{} took {:+.0f}% in time; --overwrite times it anew.", variant.label, 100 * lateness));
    if (variant.loss_scale != 1)
      all.push_back(fmt::format("{} has other tokens, so its losses are in nats for each of {}'s.", variant.label,
                                all_runs.front().variant->label));
    if (variant_runs.is_at_edge) {
      all.push_back(fmt::format("The best rate for {}, {}, is at the edge of those that were tried.", variant.label,
                                variant_runs.plan().recipe.peak_lr()));
    }
    if (variant_runs.diverged() > 0) {
      all.push_back(fmt::format("{} diverged on {} of {} seeds, which its means and differences leave out.",
                                variant.label, variant_runs.diverged(), comparison.seeds));
    }
  }
  return all;
}

std::string equality_text(const Comparison& comparison) {
  const std::map<std::string, std::string> meanings{
      {"parameters", "a variant's feedforward width gives it the baseline's size"},
      {"steps", "each variant has its own size, and the baseline's number of updates"},
      {"flops", "a variant's number of steps gives it the baseline's arithmetic"},
      {"time", "a variant's number of steps takes as long as the baseline's"}};
  return fmt::format("Equal {}: {}.", comparison.equal, meanings.at(comparison.equal));
}

std::string setting_text(const Plan& plan) {
  return fmt::format(
      "The first baseline has {} layers of width {}. It was trained with {} for {} steps of {} tokens ({:.2g} "
      "epochs of {}) in {} on the {}, and "
      "scored on {} other tokens. Within a seed, the variants share the order of the data, and the initial weights "
      "that have the same name and shape.",
      plan.model.layers, plan.model.dim, plan.recipe.optimizer, plan.recipe.steps, plan.tokens_in_step(),
      epochs_of(plan), io::shareable_path(plan.corpus.train.name()), plan.setup->common.dtype,
      plan.setup->common.device == "cpu" ? "CPU" : "GPU", plan.corpus.validation.size() - 1);
}

/// Empty for a table with no rows.
std::string section(const char* heading, const char* text, const ReportTable& table) {
  if (table.rows.size() < 2) return "";
  return fmt::format("<h2>{}</h2>\n<p>{}</p>\n<div class=\"scrolls fits\" tabindex=\"0\">{}</div>", heading, text,
                     table.html());
}

}  // namespace

void publish_report(const Comparison& comparison, const AllRuns& all_runs) {
  const io::Path& folder = comparison.out;
  const ReportTable results = results_table(all_runs), seeds = seeds_table(all_runs),
                    search = search_table(all_runs), scalars = scalars_table(all_runs);
  const SweepReport sweep(all_runs);
  write_csv_files(folder, all_runs);
  for (const char* name : {"search.csv", "scalars.csv", "scaling.csv", "sweep.svg", "scaling.svg"})
    remove_report_file(folder, name);
  for (const auto& [name, table] :
       {std::pair{"search.csv", &search}, {"scalars.csv", &scalars}, {"scaling.csv", &sweep.laws}}) {
    if (table->rows.size() > 1) write_report_file(folder, name, table->csv());
  }
  write_report_file(folder, "results.tex", results.latex());

  std::string figures, warnings;
  for (const std::vector<Chart>& charts : {sweep.charts, comparison_charts(all_runs)}) {
    for (const Chart& chart : charts) {
      if (!chart.file.empty()) write_report_file(folder, chart.file, chart.svg);
      figures += chart.svg;
    }
  }
  for (const std::string& warning : warnings_about(comparison, all_runs)) {
    note(warning);
    warnings += "<p class=\"warning\">" + escaped(warning) + "</p>\n";
  }
  const std::string body = filled(
      embedded::report_html(),
      {{"equal", escaped(equality_text(comparison))},
       {"setting", escaped(setting_text(all_runs.front().plan()))},
       {"laws", section("Scaling laws",
                        "L = E + A·(N / N0)^−alpha + B·(D / D0)^−beta, for N parameters and D tokens, with 95% "
                        "intervals. A second fit left out the point of most work, and predicts it.",
                        sweep.laws)},
       {"warnings", warnings},
       {"results", results.html()},
       {"figures", figures},
       {"seeds", seeds.html()},
       {"search",
        section(
            "The search for rates",
            "Losses on the end of the training data, from runs that did not train on it, with seeds of their own.",
            search)},
       {"command", escaped(comparison.command)},
       {"settings", escaped(all_runs.front().variant->to_shareable_toml())}});
  write_report_file(folder, "report.html", whole_page("Variants compared", body));

  if (comparison.common.json) {
    Json json = results_json(comparison, all_runs);
    json["scaling_laws"] = sweep.laws_json;
    return print_json(json);
  }
  print(equality_text(comparison) + "\n\n");
  for (const ReportTable* table : {&search, &seeds, &results, &sweep.laws})
    print(table->rows.size() > 1 ? table->markdown() + "\n" : "");
  print(fmt::format("The report is {}\n", (folder / "report.html").string()));
}

}  // namespace gradus::apps
