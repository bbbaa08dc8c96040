#pragma once

// Checks gradients against central differences.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gradus/check/anomaly.hpp"
#include "gradus/check/locate.hpp"
#include "gradus/check/relative_error.hpp"

namespace gradus {
namespace check {

struct Options {
  double tolerance = 1e-5;  ///< As a share of the size of a tensor's gradient
  Index small = 256;        ///< A tensor of at most this many elements has each one checked.
  Index directions = 2;     ///< For a larger one: random directions, each of which involves every element,
  Index samples = 8;        ///< and single elements, of which the first has the largest gradient.
  bool locates = true;      ///< Whether a failure is traced to its op.
  std::uint64_t seed = 0;
  std::function<void(Index tensors_done)> on_progress{};
};

}  // namespace check

namespace detail {

/// The probes of one tensor.
struct ProbeCounts {
  Index probes = 0, agreed = 0, wrong = 0, kinks = 0, rounded = 0, curved = 0;
  double error = 0;

  void add(const Probe& probe) {
    ++probes;
    if (probe.verdict == Verdict::kKink) {
      ++kinks;
      return;
    }
    if (probe.verdict == Verdict::kRounded) ++rounded;
    if (probe.verdict == Verdict::kCurved) ++curved;
    if (probe.verdict == Verdict::kWrong) ++wrong;
    if (probe.verdict == Verdict::kAgrees && probe.numeric != 0) ++agreed;  // 0 = 0 is no evidence.
    error = std::max(error, probe.error);
  }
};

/// How the subject's weighted output has moved from the tape's.
inline Change output_change(const check::Subject& subject, const Tape& tape) {
  const NoGrad no_grad;
  std::optional<Rerun> relaxation;
  if (tape.ops_by_name.contains(kStraightThrough)) relaxation.emplace(tape);
  Change change;
  change.add(tape.weights, read_values(subject.run().value), tape.output->values);
  return change;
}

inline ProbeCounts probe_variable(const check::Subject& subject, const Tape& tape, std::size_t variable,
                                  const check::Options& options) {
  const ErasedTensor& tensor = subject.variables()[variable].value;
  const HostValues base = read_values(tensor), units = step_scales(base);
  HostValues gradient = tape.gradients[variable];
  gradient.resize(base.size());
  const double largest = largest_magnitude(gradient);
  Rng rng = Rng{options.seed}.stream(subject.variables()[variable].name);
  ProbeCounts counts;

  const auto decide = [&](const Line& line, double step, double derivative, double scale) {
    const Probe found = probe(line, step, derivative, scale, options.tolerance);
    if (found.verdict != Verdict::kCurved) return found;
    // A tiny element among large ones, under a logarithm for one, needs far shorter steps.
    const Probe finer = probe(line, step * 0x1p-20, derivative, scale, options.tolerance);
    return finer.verdict == Verdict::kAgrees ? finer : found;
  };
  const auto probe_element = [&](std::size_t element) {
    if (units[element] == 0) return;
    const Line line = [&](double distance) {
      const double value = base[element] + distance;
      const Perturbation perturbation(tensor, base, {&value, 1}, element);
      return output_change(subject, tape);
    };
    counts.add(decide(line, kElementStep * units[element], gradient[element], largest));
  };
  if (std::ssize(base) <= options.small) {
    for (std::size_t element = 0; element < base.size(); ++element) probe_element(element);
    return counts;
  }
  const auto probe_direction = [&] {
    const HostValues direction = random_direction(units, rng);
    const Line line = [&](double distance) {
      const Perturbation perturbation(tensor, base, perturbed(base, direction, distance));
      return output_change(subject, tape);
    };
    const auto [derivative, scale] = directional_derivative(gradient, direction);
    return decide(line, kDirectionStep, derivative, scale);
  };
  for (Index round = 0; round < options.directions; ++round) {
    Probe found = probe_direction();
    // Along one direction, the bends of several kinks may happen to cancel.
    if (found.verdict == Verdict::kWrong && probe_direction().verdict == Verdict::kKink)
      found.verdict = Verdict::kKink;
    counts.add(found);
  }
  for (Index round = 0; round < options.samples; ++round)
    probe_element(round == 0 ? largest_element(gradient) : static_cast<std::size_t>(rng.below(std::ssize(base))));
  return counts;
}

/// `total_norm` is the norm of all the subject's gradients.
inline void set_status(check::Check& result, const ProbeCounts& counts, const HostValues& gradient,
                       bool is_surrogate, double total_norm) {
  using enum check::Status;
  // A gradient that is 0 in exact arithmetic, like that of a bias on attention's keys, is only rounding error.
  const bool is_zero = counts.agreed + counts.curved + counts.kinks == 0 && norm_of(gradient) <= 1e-14 * total_norm;
  result.probes = counts.probes;
  result.kinks = counts.kinks;
  if (counts.wrong > 0) {
    result.status = kFailed;
    result.error = counts.error;
    if (gradient.empty()) result.note = "it changes the result, but gets no gradient";
  } else if (is_zero && gradient.empty()) {
    result.note = "it gets no gradient, and changes nothing";
  } else if (is_zero) {
    result.note =
        largest_magnitude(gradient) == 0 ? "its gradient is all zero" : "its gradient is zero but for rounding";
  } else if (counts.rounded + counts.curved > 0) {
    result.status = kUnresolved;
    result.error = counts.error;
    result.unresolved = counts.rounded + counts.curved;
    result.note = fmt::format("{} of {} probes are lost in {}", result.unresolved, counts.probes,
                              counts.curved > 0 ? "curvature" : "rounding");
  } else if (counts.agreed > 0) {
    result.status = is_surrogate ? kSurrogate : kPassed;
    result.error = counts.error;
    if (is_surrogate) result.note = "checked with its straight-through op relaxed";
    if (counts.kinks > 0)
      result.note += fmt::format("{}{} at kinks skipped", is_surrogate ? "; " : "", counts.kinks);
  } else {
    result.status = kUnresolved;
    result.note =
        counts.kinks > 0 ? "it sits on a kink, where there is no derivative" : "no probe met its gradient";
  }
}

/// One pass cannot show a backward that overwrites a gradient which nothing else adds to. A second pass can.
inline void check_accumulation(check::Report& report, const check::Subject& subject, const Tape& once,
                               double tolerance) {
  const Tape twice = record_tape(subject, false, true);
  for (std::size_t i = 0; i < twice.gradients.size(); ++i) {
    check::Check& result = report.checks[i];
    if (result.status == check::Status::kUntested || result.status == check::Status::kFrozen) continue;
    const double error = relative_error(twice.gradients[i], perturbed(once.gradients[i], once.gradients[i], 1));
    if (error > tolerance)
      result = {result.name, result.shape, check::Status::kFailed,
                error,       kNoValue,     "a second pass does not add to its gradient"};
  }
}

inline void require_checkable(const check::Subject& subject, const check::Options& options) {
  require(options.tolerance > 0 && options.tolerance < 1, "gradcheck", "the tolerance must be in (0, 1); got {}",
          options.tolerance);
  require(options.directions >= 0 && options.samples >= 0 && options.directions + options.samples > 0, "gradcheck",
          "a large tensor needs a direction or a sample; got {} and {}", options.directions, options.samples);
  bool any_needs_gradient = false;
  for (const Variable& variable : subject.variables()) {
    require(holds_doubles(variable.value), "gradcheck",
            "finite differences need double; got {} for {}. Check in double, then use compare for other types",
            variable.value.access->type, variable.name);
    any_needs_gradient |= variable.value.node != nullptr;
  }
  require(any_needs_gradient, "gradcheck", "some tensor must need a gradient; mark it with requires_grad()");
}

/// The fault if backward threw or the output is not finite, so that there are no gradients to check.
inline std::optional<check::Fault> find_pass_failure(const check::Subject& subject, const Tape& tape) {
  if (tape.backward_error) {
    return check::Fault{.site = site_of(tape.ops[tape.backward_order.back()], subject),
                        .hint = fmt::format("its backward threw: {}", tape.backward_error->reason())};
  }
  if (all_finite(tape.output->values)) return std::nullopt;
  ParameterNames names;
  for (const Variable& variable : subject.variables()) {
    if (variable.value.node != nullptr) names[variable.value.node] = variable.name;
  }
  const auto anomaly = check::find_anomaly([&] { const Pass pass(subject); }, names);
  if (!anomaly) fail("gradcheck", "the function's result must be finite; got an infinity, such as a mask leaves");
  return check::Fault{.site = anomaly->site, .hint = "not finite: in the forward pass " + anomaly->cause};
}

inline std::optional<check::Fault> locate(const check::Subject& subject, const check::Report& report,
                                          bool accumulates, const check::Options& options) {
  std::vector<std::size_t> suspects;
  for (std::size_t i = 0; i < report.checks.size(); ++i) {
    if (report.checks[i].status == check::Status::kFailed) suspects.push_back(i);
  }
  Locator locator(subject, accumulates, options.tolerance, Rng{options.seed}.stream("locate"));
  auto fault = locator.first_fault(suspects);
  // Perturbing all tensors at once can hide a fault that affects only a small parameter.
  for (std::size_t i = 0; !fault && i < suspects.size(); ++i) fault = locator.first_fault({suspects[i]});
  return fault;
}

}  // namespace detail

namespace check {

/// Compares each tensor's gradient with central differences, and traces a failure to its op. The subject must
/// compute in double.
inline Report gradcheck(const Subject& subject, const Options& options = {}) {
  detail::require_checkable(subject, options);
  const auto& variables = subject.variables();
  const detail::Tape tape = detail::record_tape(subject, false);
  require(detail::holds_doubles(tape.output->layout), "gradcheck", "the function must return double; got {}",
          tape.output->layout.access->type);
  Report report{.checks = {}, .fault = detail::find_pass_failure(subject, tape)};
  if (!report.fault) {
    const detail::Change again = detail::output_change(subject, tape);
    require(again.terms.value() <= again.noise, "gradcheck",
            "the function must give the same result on every call; got a change of {:.3g}. Create its Rng inside "
            "it, or pass the module that owns the dropout",
            again.terms.value());
  }

  const std::vector<bool> is_surrogate = detail::has_surrogate(tape, variables.size());
  detail::RunningNorm total_norm;
  for (const detail::HostValues& gradient : tape.gradients) {
    if (detail::all_finite(gradient)) total_norm.add(detail::norm_of(gradient));
  }
  for (std::size_t i = 0; i < variables.size(); ++i) {
    Check& result = report.checks.emplace_back(Check{variables[i].name, variables[i].value.shape});
    if (variables[i].value.node == nullptr) {
      result.status = Status::kFrozen;
    } else if (report.fault) {
      result.status = Status::kFailed;
    } else if (!detail::all_finite(tape.gradients[i])) {
      result = {result.name,       result.shape,     Status::kFailed,
                kInfinity<double>, detail::kNoValue, "its gradient is not finite"};
    } else {
      detail::set_status(result, detail::probe_variable(subject, tape, i, options), tape.gradients[i],
                         is_surrogate[i], total_norm.value());
    }
    if (options.on_progress) options.on_progress(static_cast<Index>(i) + 1);
  }
  const bool single_pass_agrees = !report.fault && report.count(Status::kFailed) == 0;
  if (single_pass_agrees) detail::check_accumulation(report, subject, tape, options.tolerance);
  if (options.locates && !report.fault && report.count(Status::kFailed) > 0)
    report.fault = detail::locate(subject, report, single_pass_agrees, options);
  for (const auto& [name, is_parameter] : subject.unowned_leaves()) {
    report.checks.push_back(
        {name,
         {},
         is_parameter ? Status::kFailed : Status::kUntested,
         detail::kNoValue,
         detail::kNoValue,
         fmt::format("the module does not own it, so it would never train; {}", detail::kUnownedAdvice)});
  }
  subject.rewind();
  return report;
}

}  // namespace check
}  // namespace gradus
