#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "gradus/check/hint.hpp"
#include "gradus/check/probe.hpp"
#include "gradus/check/report.hpp"

// Finds the op whose backward is wrong.
//
// Move the parameters a little, and every tensor in the graph moves. If an op's backward turns dy into the right
// dx, then dy·Δy = Σ dx·Δx over its inputs, whatever all other ops do. So a few forward passes test every op.
namespace gradus::detail {

class Locator {
 public:
  Locator(const check::Subject& subject, bool accumulates, double tolerance, Rng rng)
      : subject_(subject), tape_(record_tape(subject, true, accumulates)), tolerance_(tolerance), rng_(rng) {}

  /// The first wrong op, in the order of backward, among those that the `suspects` reach.
  std::optional<check::Fault> first_fault(const std::vector<std::size_t>& suspects) {
    motions_.clear();
    balances_.clear();
    for (const std::size_t variable : suspects) {
      const ErasedTensor& tensor = subject_.variables()[variable].value;
      Motion& motion = motions_.emplace_back(Motion{&tensor, read_values(tensor), {}});
      motion.direction = random_direction(step_units(motion.base), rng_);
    }
    for (const std::size_t number : tape_.backward_order) {
      if (auto fault = non_finite_gradient(number)) return fault;
      if (is_unbalanced(number)) return explain(number);
    }
    const auto last = source_of(*tape_.output, tape_.ops.size());
    if (tape_.output->is_recorded() || !last) return std::nullopt;
    if (!tape_.ops[*last].result.is_recorded()) return explain_cut(*last);
    return check::Fault{.site = site_of(tape_.ops[*last], subject_),
                        .hint = "stray detach: the function returns this op's result detached"};
  }

 private:
  struct Motion {
    const ErasedTensor* tensor;
    HostValues base, direction;
  };

  /// One op with the suspects moved.
  struct Balance {
    Change result, inputs;                   // dy·Δy, and Σ dx·Δx
    std::optional<std::size_t> cut_input{};  // One that moved though the graph takes it for a constant
  };

  const std::vector<Balance>& balances_at(double distance) {
    if (balances_.contains(distance)) return balances_.at(distance);
    std::deque<Displacement> displacements;
    for (const Motion& motion : motions_)
      displacements.emplace_back(*motion.tensor, motion.base, moved(motion.base, motion.direction, distance));
    std::vector<Balance> balances(tape_.ops.size());
    rerun([&](std::size_t number, std::span<const ErasedTensor> inputs, ErasedTensor& result) {
      const TapedOp& op = tape_.ops[number];
      Balance& balance = balances[number];
      balance.result.add(op.gradient, read_values(result), op.result.values);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        const HostValues values = read_values(inputs[i]);
        balance.inputs.add(op.inputs[i].contribution, values, op.inputs[i].values);
        if (!op.inputs[i].is_recorded() || !op.result.is_recorded()) {
          if (!balance.cut_input && values != op.inputs[i].values) balance.cut_input = i;
        }
      }
    });
    return balances_[distance] = std::move(balances);
  }

  void rerun(Rerun::Visitor visitor) const {
    const GradMode recording(true);  // As on the tape, so that the same ops run.
    const Rerun observer(tape_, std::move(visitor));
    subject_.run();
  }

  bool is_unbalanced(std::size_t number) {
    const Line imbalance = [&](double distance) {
      const Balance& at = balances_at(distance)[number];
      return Change{at.result.sum - at.inputs.sum, at.result.noise + at.inputs.noise};
    };
    const Balance& near = balances_at(kDirectionStep)[number];
    const double scale = std::sqrt(std::max(near.result.squares, near.inputs.squares)) / kDirectionStep;
    return probe(imbalance, kDirectionStep, 0, scale, tolerance_).verdict == Verdict::kWrong;
  }

  std::string name_of(const TapedOp& op, std::size_t input) const {
    const auto variable = op.inputs[input].variable;
    const std::string name = variable ? subject_.variables()[*variable].name : "";
    // A function's unnamed tensors have numbers too, which must not be taken for the op's.
    return name.empty() || name.starts_with("input ") ? fmt::format("its input {}", input) : name;
  }

  std::optional<check::Fault> non_finite_gradient(std::size_t number) const {
    const TapedOp& op = tape_.ops[number];
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      const HostValues& added = op.inputs[i].contribution;
      const auto bad = std::find_if(added.begin(), added.end(), [](double x) { return !std::isfinite(x); });
      if (bad == added.end()) continue;
      const auto element = static_cast<std::size_t>(bad - added.begin());
      return check::Fault{site_of(op, subject_),
                          name_of(op, i),
                          position_of(element, op.inputs[i].layout.shape),
                          *bad,
                          probe_element(number, i, element, step_units(op.inputs[i].values)).numeric,
                          fmt::format("not finite: backward makes {} where the input is {:.7g}", *bad,
                                      op.inputs[i].values[element])};
    }
    return std::nullopt;
  }

  /// The op before `end` that made this memory: a recorded one if there is one.
  std::optional<std::size_t> source_of(const TapedTensor& x, std::size_t end) const {
    std::optional<std::size_t> source;
    for (std::size_t number = 0; number < end; ++number) {
      if (!tape_.ops[number].result.has_memory_of(x)) continue;
      if (!source || tape_.ops[number].result.is_recorded()) source = number;
    }
    return source;
  }

  /// Follows an input that moves outside the graph back to where it left it.
  std::optional<check::Fault> explain_cut(std::size_t number) {
    const std::vector<Balance>& balances = balances_at(kDirectionStep);
    while (const auto cut = balances[number].cut_input) {
      const TapedOp& op = tape_.ops[number];
      check::Fault fault{site_of(op, subject_), name_of(op, *cut)};
      if (op.inputs[*cut].is_recorded()) {
        fault.hint = "not recorded: this op ran under NoGrad, though the result depends on it";
        return fault;
      }
      const auto source = source_of(op.inputs[*cut], number);
      if (source && !tape_.ops[*source].result.is_recorded() && balances[*source].cut_input) {
        number = *source;
        continue;
      }
      std::string origin = source ? fmt::format(" (the result of {})", tape_.ops[*source].call.op) : "";
      for (const Variable& variable : subject_.variables()) {
        if (TapedTensor(variable.value).has_memory_of(op.inputs[*cut]))
          origin = fmt::format(" ({})", variable.name);
      }
      fault.hint = fmt::format("stray detach: {}{} changes with the parameters, but is cut off from the graph",
                               fault.input, origin);
      return fault;
    }
    return std::nullopt;
  }

  /// dy·Δy when one input of an op takes other values, and the rest keep theirs.
  Change change_with(std::size_t number, std::size_t input, const HostValues& values) const {
    const TapedOp& op = tape_.ops[number];
    const TapedInput& target = op.inputs[input];
    std::optional<Displacement> displacement;
    if (target.variable) displacement.emplace(subject_.variables()[*target.variable].value, target.values, values);
    Change change;
    rerun([&](std::size_t running, std::span<const ErasedTensor> /*inputs*/, ErasedTensor& result) {
      if (running == number) change.add(op.gradient, read_values(result), op.result.values);
      const auto fed = std::find_if(op.inputs.begin(), op.inputs.end(),
                                    [&](const TapedInput& other) { return other.producer == running; });
      if (fed != op.inputs.end()) replace_values(result, target.producer == running ? values : fed->values);
    });
    return change;
  }

  Probe probe_along(std::size_t number, std::size_t input, const HostValues& direction) const {
    const TapedInput& target = tape_.ops[number].inputs[input];
    const auto [slope, scale] = slope_along(target.contribution, direction);
    return probe(
        [&](double distance) { return change_with(number, input, moved(target.values, direction, distance)); },
        kDirectionStep, slope, scale, tolerance_);
  }

  Probe probe_element(std::size_t number, std::size_t input, std::size_t element, const HostValues& units) const {
    const TapedInput& target = tape_.ops[number].inputs[input];
    const Line line = [&](double distance) {
      HostValues values = target.values;
      values[element] += distance;
      return change_with(number, input, values);
    };
    return probe(line, kElementStep * units[element], target.contribution[element],
                 largest_magnitude(target.contribution), tolerance_);
  }

  /// How far off backward's slope is along some elements of a direction.
  double miss_along(std::size_t number, std::size_t input, HostValues direction, const ElementSet& moves) const {
    for (std::size_t i = 0; i < direction.size(); ++i) direction[i] = moves(i) ? direction[i] : 0;
    return probe_along(number, input, direction).numeric -
           slope_along(tape_.ops[number].inputs[input].contribution, direction).first;
  }

  /// Halves the tensor until one element is left, keeping the half in which the direction's slope is further off.
  std::size_t bisect(std::size_t number, std::size_t input, const HostValues& direction) const {
    const auto miss_in = [&](std::size_t first, std::size_t last) {
      return miss_along(number, input, direction, [=](std::size_t i) { return i >= first && i < last; });
    };
    std::size_t first = 0, last = direction.size();
    for (double miss = miss_in(first, last); last - first > 1;) {
      const std::size_t middle = (first + last) / 2;
      const double left = miss_in(first, middle), right = miss - left;
      (std::abs(left) >= std::abs(right) ? last : first) = middle;
      miss = last == middle ? left : right;
    }
    return first;
  }

  /// All of a small tensor. Of a large one: a wrong element, some of its row and its column, and some others.
  std::vector<std::size_t> telling_elements(std::size_t number, std::size_t input, const HostValues& direction) {
    constexpr Index kSmall = 256;
    const Shape& shape = tape_.ops[number].inputs[input].layout.shape;
    std::vector<std::size_t> elements;
    const auto add = [&](Index element) { elements.push_back(static_cast<std::size_t>(element)); };
    if (shape.numel() <= kSmall) {
      for (Index element = 0; element < shape.numel(); ++element) add(element);
      return elements;
    }
    const auto wrong = static_cast<Index>(bisect(number, input, direction));
    const Index width = shape[-1], column = wrong % width;
    add(wrong);
    for (int round = 0; round < 8; ++round) {
      add(wrong - column + rng_.below(width));
      add(rng_.below(shape.numel() / width) * width + column);
      add(rng_.below(shape.numel()));
    }
    return elements;
  }

  /// Fills in the worst element and the hint, for an input whose slope along `direction` is wrong.
  void examine(check::Fault& fault, std::size_t number, std::size_t input, const HostValues& direction) {
    const TapedInput& target = tape_.ops[number].inputs[input];
    const HostValues units = step_units(target.values);
    std::vector<Measurement> measurements;
    std::size_t worst = 0;
    double worst_miss = 0;
    for (const std::size_t element : telling_elements(number, input, direction)) {
      if (units[element] == 0) continue;
      const Probe found = probe_element(number, input, element, units);
      if (found.verdict != Verdict::kKink) measurements.push_back({element, found.numeric});
      const double miss = std::abs(target.contribution[element] - found.numeric);
      if (found.verdict != Verdict::kWrong || miss <= worst_miss) continue;
      worst = element;
      worst_miss = miss;
      fault.numeric = found.numeric;
    }
    if (worst_miss == 0) return;
    fault.element = position_of(worst, target.layout.shape);
    fault.analytic = target.contribution[worst];
    const auto holds_all_errors = [&](const ElementSet& inside) {
      const double outside = miss_along(number, input, direction, std::not_fn(inside));
      return std::abs(outside) <= 1e-3 * worst_miss * units[worst];
    };
    fault.hint = hint_for(tape_.ops[number], target, measurements,
                          wrong_slice(target.layout.shape, worst, holds_all_errors));
  }

  check::Fault explain(std::size_t number) {
    const TapedOp& op = tape_.ops[number];
    const Balance &ahead = balances_at(kDirectionStep)[number], &behind = balances_at(-kDirectionStep)[number];
    check::Fault fault = explain_cut(number).value_or(check::Fault{site_of(op, subject_), "its inputs"});
    fault.analytic = (ahead.inputs.sum - behind.inputs.sum) / (2 * kDirectionStep);
    fault.numeric = (ahead.result.sum - behind.result.sum) / (2 * kDirectionStep);
    if (ahead.cut_input) return fault;

    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      const TapedInput& input = op.inputs[i];
      if (input.contribution.empty() || !(input.producer || input.variable)) continue;
      const HostValues direction = random_direction(step_units(input.values), rng_);
      if (probe_along(number, i, direction).verdict != Verdict::kWrong) continue;
      fault.input = name_of(op, i);
      examine(fault, number, i, direction);
      break;
    }
    return fault;
  }

  const check::Subject& subject_;
  const Tape tape_;
  double tolerance_;
  Rng rng_;
  std::vector<Motion> motions_;
  std::map<double, std::vector<Balance>> balances_;  // By distance
};

}  // namespace gradus::detail
