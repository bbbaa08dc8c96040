// gradcheck --ops

#include <set>

#include "gradcheck/findings.hpp"
#include "gradus/check/gradcheck.hpp"

namespace gradus::apps {

namespace {

using DoubleCase = detail::OpCase<double, Cpu>;

/// An op passes if the gradient of each of its inputs does.
check::Check check_differences(const DoubleCase& entry, const detail::Draw& draw, const CheckRequest& request,
                               std::optional<check::Fault>& first_fault) {
  using enum check::Status;
  auto x = detail::op_arguments(entry, draw, detail::draw_inputs(entry.shapes, entry.domain, draw, Rng{draw.seed}));
  x.wide = x.inputs;
  check::Check result{entry.name, x[0].shape()};
  if (!entry.has_gradient) {
    result.note = "it has no gradient";
    return result;
  }
  const check::Report report =
      check::gradcheck({[&] { return checked_function<double, Cpu>(request)(entry, x); }, x.inputs},
                       {.tolerance = request.tolerance,
                        .small = request.small.value_or(64),
                        .directions = request.directions.value_or(2),
                        .samples = request.samples.value_or(8),
                        .seed = draw.seed});
  for (const check::Check& input : report.checks) {
    result.error = std::fmax(result.error, input.error);
    result.probes += input.probes;
    result.unresolved += input.unresolved;
    result.kinks += input.kinks;
    if (input.status == kUntested || input.status == kUnresolved) result.note = input.name + ": " + input.note;
  }
  if (report.count(kUntested) == 0) result.status = report.count(kSurrogate) > 0 ? kSurrogate : kPassed;
  if (report.count(kUnresolved) > 0) result.status = kUnresolved;
  if (report.count(kFailed) > 0) result.status = kFailed;
  if (report.fault) result.note = report.fault->hint;
  if (!first_fault) first_fault = report.fault;
  return result;
}

using RunOp = std::function<std::optional<detail::OpResult>(const detail::Draw&)>;

/// The error of the output and all the gradients, as the median over `draws`.
void add_comparison(Findings::Comparison& comparison, const DoubleCase& entry, const RunOp& run, detail::Draw draw,
                    int draws, detail::CaseFunction<double, Cpu> function) {
  std::vector<double> errors;
  check::Check result{entry.name, draw.shapes(entry.shapes).front()};
  for (; std::ssize(errors) < draws; ++draw.seed) {
    const std::optional<detail::OpResult> actual = run(draw);
    if (!actual) return;
    errors.push_back(detail::relative_error(*actual, detail::run_op(entry, draw, 1, function)));
  }
  std::sort(errors.begin(), errors.end());
  result.error = errors[errors.size() / 2];
  result.status = result.error <= comparison.tolerance ? check::Status::kPassed : check::Status::kFailed;
  comparison.report.checks.push_back(result);
}

}  // namespace

Findings check_ops(const CheckRequest& request, const std::vector<ComparisonTarget>& targets) {
  std::vector<DoubleCase> cases = all_ops<double, Cpu>();
  std::set<std::string_view> names;
  for (const DoubleCase& entry : cases)
    require(names.insert(entry.name).second, "register_op",
            "'{}' is the name of a built-in op; register yours under another", entry.name);
  std::erase_if(cases, [&](const DoubleCase& entry) {
    return std::string_view(entry.name).find(request.only) == std::string::npos;
  });
  require(!cases.empty(), "flags", "no op's name contains '{}'; gradcheck --ops lists them all", request.only);

  Findings findings{fmt::format("Ops, in {} case{} with random shapes and values{}", cases.size(),
                                cases.size() == 1 ? "" : "s", request.order == 2 ? ", to second order" : ""),
                    request.tolerance};
  findings.comparisons.push_back({"composed", check::kModelTolerance<double>, {}});
  for (const ComparisonTarget& target : targets)
    findings.comparisons.push_back({target.name, target.op_tolerance(), {}});

  const detail::Draw draw{.seed = static_cast<std::uint64_t>(request.common.seed)};
  const auto function = checked_function<double, Cpu>(request);
  Progress progress("op", 0, std::ssize(cases));
  for (const DoubleCase& entry : cases) {
    const check::Check& result = findings.differences.checks.emplace_back(
        check_differences(entry, draw, request, findings.differences.fault));
    progress.update(std::ssize(findings.differences.checks), entry.name);
    if (result.status == check::Status::kFailed) continue;  // Its backward may throw.
    if (entry.composed != nullptr)
      add_comparison(
          findings.comparisons[0], entry,
          [&](const auto& each) { return detail::run_composed_form(entry, each, function); }, draw, 1, function);
    for (std::size_t i = 0; i < targets.size(); ++i) {
      // When a sum's terms cancel, only bf16's rounding error remains, so take a median.
      const int draws = targets[i].is_low_precision ? 3 : 1;
      add_comparison(
          findings.comparisons[i + 1], entry, [&](const auto& each) { return targets[i].run_op(entry.name, each); },
          draw, draws, function);
    }
  }
  std::erase_if(findings.comparisons, [](const auto& comparison) { return comparison.report.checks.empty(); });
  return findings;
}

}  // namespace gradus::apps
