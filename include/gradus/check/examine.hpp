#pragma once

// Narrows a wrong gradient down to one element of one input, and finds a hint for it.

#include <optional>
#include <vector>

#include "gradus/check/hint.hpp"
#include "gradus/check/probe.hpp"
#include "gradus/check/report.hpp"

namespace gradus::detail {

/// Finds what is wrong with the gradient that one op gives to one of its inputs.
class InputExaminer {
 public:
  InputExaminer(const check::Subject& subject, const Tape& tape, std::size_t number, std::size_t input,
                double tolerance, Rng& rng)
      : subject_(subject),
        tape_(tape),
        number_(number),
        op_(tape.ops[number]),
        input_(op_.inputs[input]),
        tolerance_(tolerance),
        rng_(rng) {}

  Probe probe_along(const HostValues& direction) const {
    const auto [derivative, scale] = directional_derivative(input_.contribution, direction);
    return probe([&](double distance) { return change_with(perturbed(input_.values, direction, distance)); },
                 kDirectionStep, derivative, scale, tolerance_);
  }

  Probe probe_element(std::size_t element, const HostValues& units) const {
    const Line line = [&](double distance) {
      HostValues values = input_.values;
      values[element] += distance;
      return change_with(values);
    };
    return probe(line, kElementStep * units[element], input_.contribution[element],
                 largest_magnitude(input_.contribution), tolerance_);
  }

  /// Fills in the worst element and the hint, for an input whose derivative along `direction` is wrong.
  void examine(check::Fault& fault, const HostValues& direction) {
    const HostValues units = step_scales(input_.values);
    std::vector<Measurement> measurements;
    std::size_t worst = 0;
    double worst_error = 0;
    for (const std::size_t element : elements_to_probe(direction)) {
      if (units[element] == 0) continue;
      const Probe found = probe_element(element, units);
      if (found.verdict != Verdict::kKink) measurements.push_back({element, found.numeric});
      const double error = std::abs(input_.contribution[element] - found.numeric);
      if (found.verdict != Verdict::kWrong || error <= worst_error) continue;
      worst = element;
      worst_error = error;
      fault.numeric = found.numeric;
    }
    if (worst_error == 0) return;
    fault.element = position_of(worst, input_.layout.shape);
    fault.analytic = input_.contribution[worst];
    const auto holds_all_errors = [&, this](const ElementSet& inside) {
      const double outside = error_along(direction, std::not_fn(inside));
      return std::abs(outside) <= 1e-3 * worst_error * units[worst];
    };
    fault.hint = hint_for(op_, input_, measurements, wrong_slice(input_.layout.shape, worst, holds_all_errors));
  }

 private:
  /// dy·Δy when this input takes `values` and the op's other inputs are held fixed.
  Change change_with(const HostValues& values) const {
    std::optional<Perturbation> perturbation;
    if (input_.variable) perturbation.emplace(subject_.variables()[*input_.variable].value, input_.values, values);
    Change change;
    rerun(subject_, tape_,
          [&](std::size_t running, std::span<const ErasedTensor> /*inputs*/, ErasedTensor& result) {
            if (running == number_) change.add(op_.gradient, read_values(result), op_.result.values);
            const auto fed = std::find_if(op_.inputs.begin(), op_.inputs.end(),
                                          [&](const TapedInput& other) { return other.producer == running; });
            if (fed != op_.inputs.end()) replace_values(result, input_.producer == running ? values : fed->values);
          });
    return change;
  }

  /// The error of backward's directional derivative, over some elements of the direction.
  double error_along(HostValues direction, const ElementSet& moves) const {
    for (std::size_t i = 0; i < direction.size(); ++i) direction[i] = moves(i) ? direction[i] : 0;
    return probe_along(direction).numeric - directional_derivative(input_.contribution, direction).first;
  }

  /// Bisects the tensor down to one element, keeping the half with the larger error.
  std::size_t bisect(const HostValues& direction) const {
    const auto error_in = [&, this](std::size_t first, std::size_t last) {
      return error_along(direction, [=](std::size_t i) { return i >= first && i < last; });
    };
    std::size_t first = 0, last = direction.size();
    for (double error = error_in(first, last); last - first > 1;) {
      const std::size_t middle = (first + last) / 2;
      const double left = error_in(first, middle), right = error - left;
      if (std::abs(left) >= std::abs(right)) {
        last = middle;
      } else {
        first = middle;
      }
      error = last == middle ? left : right;
    }
    return first;
  }

  /// All of a small tensor. Of a large one: a wrong element, some of its row and its column, and some others.
  std::vector<std::size_t> elements_to_probe(const HostValues& direction) {
    constexpr Index kSmall = 256;
    const Shape& shape = input_.layout.shape;
    std::vector<std::size_t> elements;
    const auto add = [&](Index element) { elements.push_back(static_cast<std::size_t>(element)); };
    if (shape.numel() <= kSmall) {
      for (Index element = 0; element < shape.numel(); ++element) add(element);
      return elements;
    }
    const auto wrong = static_cast<Index>(bisect(direction));
    const Index width = shape[-1], column = wrong % width;
    add(wrong);
    for (int round = 0; round < 8; ++round) {
      add(wrong - column + rng_.below(width));
      add(rng_.below(shape.numel() / width) * width + column);
      add(rng_.below(shape.numel()));
    }
    return elements;
  }

  const check::Subject& subject_;
  const Tape& tape_;
  std::size_t number_;
  const TapedOp& op_;
  const TapedInput& input_;
  double tolerance_;
  Rng& rng_;
};

}  // namespace gradus::detail
