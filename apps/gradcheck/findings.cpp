#include "gradcheck/findings.hpp"

namespace gradus::apps {

namespace {

using check::Status;
using detail::Cell, detail::Colour;

Json shape_json(const Shape& shape) { return std::vector<Index>(shape.begin(), shape.end()); }

/// JSON has no infinity, and a script that compares a failed check's error must find it large.
Json error_json(double error) { return std::isinf(error) ? std::numeric_limits<double>::max() : error; }

Json checks_json(const check::Report& report) {
  Json list = Json::array();
  for (const check::Check& check : report.checks) {
    Json entry{
        {"name", check.name}, {"error", error_json(check.error)}, {"status", check::to_string(check.status)}};
    if (!std::isnan(check.cosine)) entry["cosine"] = check.cosine;
    if (!check.note.empty()) entry["note"] = check.note;
    if (check.probes > 0)
      entry.update({{"probes", check.probes}, {"unresolved", check.unresolved}, {"kinks", check.kinks}});
    entry["shape"] = shape_json(check.shape);
    list.push_back(entry);
  }
  return list;
}

Json counts_json(const check::Report& report) {
  using enum Status;
  Json counts = Json::object();
  for (const Status status : {kFailed, kUnresolved, kPassed, kSurrogate, kUntested, kFrozen})
    counts[check::to_string(status)] = report.count(status);
  return counts;
}

Json fault_json(const check::Fault& fault) {
  Json shapes = Json::array();
  for (const Shape& shape : fault.site.input_shapes) shapes.push_back(shape_json(shape));
  return {{"op", fault.site.op},        {"module", fault.site.module},
          {"input_shapes", shapes},     {"result_shape", shape_json(fault.site.result_shape)},
          {"input", fault.input},       {"element", fault.element ? shape_json(*fault.element) : Json()},
          {"analytic", fault.analytic}, {"numeric", fault.numeric},
          {"hint", fault.hint}};
}

/// A row for each check, with an error and a cosine for each comparison.
std::string comparison_table(const Findings& findings, bool with_colour) {
  std::vector<std::string> headings{"name"};
  for (const auto& comparison : findings.comparisons)
    headings.insert(headings.end(), {">" + comparison.name, ">cosine"});
  detail::Table table(headings);
  for (const check::Check& subject : findings.differences.checks) {
    if (subject.status == Status::kFrozen) continue;
    std::vector<Cell> row{{subject.name}};
    for (const auto& comparison : findings.comparisons) {
      const auto& checks = comparison.report.checks;
      const auto found =
          std::find_if(checks.begin(), checks.end(), [&](const auto& each) { return each.name == subject.name; });
      const check::Check check = found == checks.end() ? check::Check{} : *found;
      Cell error = std::isnan(check.error) ? Cell{"-"} : detail::error_cell(check.error);
      if (check.status == Status::kFailed) error = {"FAILED " + error.text, Colour::kRed};
      row.insert(row.end(), {error, detail::cosine_cell(check.cosine)});
    }
    table.add(row);
  }
  return table.to_string(with_colour);
}

/// The verdict in a line, and then a row for each kind of check.
std::string verdict_text(const Findings& findings, bool with_colour) {
  const check::Report& differences = findings.differences;
  Cell verdict = detail::verdict_cell(findings.verdict());
  if (differences.fault) verdict.text += " at " + differences.fault->site.to_string();
  std::string line = detail::painted(verdict, with_colour) + ": " + differences.summary();
  Index kinks = 0;
  for (const check::Check& check : differences.checks) kinks += check.kinks;
  if (kinks > 0) line += fmt::format("; {} probe{} at kinks skipped", kinks, kinks == 1 ? "" : "s");
  for (const auto& [name, allowed, report] : findings.comparisons) {
    if (report.count(Status::kFailed) > 0)
      line += fmt::format("; {} failed in {}", report.count(Status::kFailed), name);
  }
  if (std::string_view(findings.verdict()) == "inconclusive") {
    line += differences.count(Status::kUnresolved) > 0
                ? "\nThe unresolved gradients may be right or wrong. Try other --data or --seed, or a --tolerance "
                  "above their errors."
                : "\nNothing could be tested.";
  }

  detail::Table table({"check", ">tolerance", "result"});
  const auto add = [&](const std::string& name, double allowed, const check::Report& report) {
    table.add({{name},
               {fmt::format("{:.2g}", allowed)},
               {report.summary(), report.count(Status::kFailed) > 0 ? Colour::kRed : Colour::kNone}});
  };
  add("finite differences", findings.tolerance, differences);
  for (const auto& [name, allowed, report] : findings.comparisons) add(name, allowed, report);
  return line + "\n" + findings.subject + "\n\n" + table.to_string(with_colour);
}

}  // namespace

bool Findings::passed() const { return std::string_view(verdict()) == "passed"; }

const char* Findings::verdict() const {
  const auto has_failed = [](const Comparison& comparison) { return comparison.report.count(Status::kFailed) > 0; };
  return std::any_of(comparisons.begin(), comparisons.end(), has_failed) ? "failed" : differences.verdict();
}

std::string Findings::to_string(bool with_colour) const {
  const auto heading = [&](const std::string& title) {
    return "\n" + detail::painted({title, Colour::kBold}, with_colour) + "\n";
  };
  std::string text = verdict_text(*this, with_colour) + heading("Against finite differences in double") +
                     detail::report_table(differences, with_colour);
  if (!comparisons.empty())
    text += heading("Relative error against fused ops in double on the CPU") + comparison_table(*this, with_colour);
  if (diagnosis)
    text += heading(fmt::format("Layers, on {} tokens", diagnosed_tokens)) + diagnosis->to_string(with_colour);
  return text;
}

Json Findings::to_json() const {
  Json all{{"verdict", verdict()},
           {"passed", passed()},
           {"counts", counts_json(differences)},
           {"subject", subject},
           {"tolerance", tolerance},
           {"checks", checks_json(differences)},
           {"fault", differences.fault ? fault_json(*differences.fault) : Json()},
           {"comparisons", Json::array()}};
  for (const auto& [name, allowed, report] : comparisons) {
    all["comparisons"].push_back({{"name", name},
                                  {"tolerance", allowed},
                                  {"passed", report.count(Status::kFailed) == 0},
                                  {"counts", counts_json(report)},
                                  {"checks", checks_json(report)}});
  }
  if (!diagnosis) return all;
  all["without_gradient"] = diagnosis->without_gradient;
  for (const check::LayerHealth& layer : diagnosis->layers) {
    all["layers"].push_back({{"name", layer.name},
                             {"gradient_norm", layer.gradient_norm},
                             {"weight_norm", layer.weight_norm},
                             {"ratio", layer.ratio()},
                             {"units", layer.units},
                             {"masked_units", layer.masked_units},
                             {"dead_units", layer.dead_units}});
  }
  return all;
}

}  // namespace gradus::apps
