#pragma once

// Compares two ways to compute the same gradients: other types, other devices, or fused and composed ops.

#include <algorithm>
#include <vector>

#include "gradus/check/report.hpp"
#include "gradus/check/subject.hpp"

namespace gradus {
namespace detail {

/// `total_norm` is the norm of all the reference's gradients.
inline void compare_values(check::Check& result, HostValues actual, HostValues expected, double tolerance,
                           double total_norm) {
  using enum check::Status;
  const bool is_on_both_sides = actual.empty() == expected.empty();
  actual.resize(static_cast<std::size_t>(result.shape.numel()));
  expected.resize(actual.size());
  const double norm = norm_of(expected), actual_norm = norm_of(actual);
  double cosine = 0;
  RunningNorm difference;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    cosine += (actual[i] / actual_norm) * (expected[i] / norm);
    difference.add(actual[i] - expected[i]);
  }
  const double error_norm = difference.value();
  // When large terms cancel, the small gradient that remains has their rounding error.
  const bool is_rounding = is_on_both_sides && error_norm <= tolerance * total_norm / 100;
  if (!is_finite(error_norm)) {
    result = {result.name, result.shape, kFailed, kInfinity<double>, kNoValue, "a gradient is not finite"};
  } else if (norm == 0 && error_norm == 0) {
    result.note = "both gradients are all zero";
  } else if (error_norm > tolerance * norm && is_rounding) {
    result.note = "its gradient is too small to tell from rounding";
  } else {
    result.error = error_norm / norm;
    result.cosine = cosine;
    result.status = result.error <= tolerance ? kPassed : kFailed;
    if (!is_on_both_sides) result.note = "only one side gets a gradient";
  }
}

}  // namespace detail

namespace check {

/// The relative error that rounding to T can cause in a whole model's gradients.
template <Floating T>
inline constexpr double kModelTolerance = std::same_as<T, double> ? 1e-9 : (std::same_as<T, float> ? 1e-3 : 0.15);

/// For each tensor, the relative error ‖g - g_reference‖ / ‖g_reference‖ and the cosine of the two gradients.
inline Report compare(const Subject& subject, const Subject& reference, double tolerance) {
  require(tolerance >= 0, "compare", "the tolerance must not be negative; got {}", tolerance);
  const auto &variables = subject.variables(), &references = reference.variables();
  require(variables.size() == references.size(), "compare", "both sides must have the same tensors; got {} and {}",
          variables.size(), references.size());
  for (std::size_t i = 0; i < variables.size(); ++i) {
    require(variables[i].name == references[i].name && variables[i].value.shape == references[i].value.shape,
            "compare", "both sides must have the same tensors; got {} {} and {} {}", variables[i].name,
            variables[i].value.shape, references[i].name, references[i].value.shape);
  }
  auto actual = detail::Pass(subject).backward();
  auto expected = detail::Pass(reference).backward();
  detail::RunningNorm total_norm;
  for (const detail::HostValues& gradient : expected) total_norm.add(detail::norm_of(gradient));

  Report report;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    Check& result = report.checks.emplace_back(Check{variables[i].name, variables[i].value.shape});
    if (variables[i].value.node == nullptr && references[i].value.node == nullptr) {
      result.status = Status::kFrozen;
    } else {
      detail::compare_values(result, std::move(actual[i]), std::move(expected[i]), tolerance, total_norm.value());
    }
  }
  return report;
}

/// Gives `target` the parameters and buffers of the same module in another type or on another device.
template <std::floating_point P, Device D, std::floating_point SourceP, Device SourceD>
void copy_state(const nn::ModuleOf<P, D>& target, const nn::ModuleOf<SourceP, SourceD>& source) {
  const auto to = target.state();
  const auto from = source.state();
  require(to.size() == from.size(), "copy_state", "the modules must have the same tensors; got {} and {}",
          to.size(), from.size());
  for (std::size_t i = 0; i < to.size(); ++i) {
    const auto copy = [&]<Element T, Element SourceT>(const Tensor<T, D>& x,
                                                      const Tensor<SourceT, SourceD>& values) {
      require(x.shape() == values.shape(), "copy_state", "{} must have one shape; got {} and {}", to[i].name,
              x.shape(), values.shape());
      const std::vector<SourceT> given = values.to_vector();
      x.detach().copy_(Tensor<T, D>::from(x.shape(), std::vector<T>(given.begin(), given.end())));
    };
    require(to[i].name == from[i].name && to[i].value.index() == from[i].value.index(), "copy_state",
            "the modules must have the same tensors; got {} and {}", to[i].name, from[i].name);
    if (to[i].value.index() == 0) {
      copy(std::get<0>(to[i].value), std::get<0>(from[i].value));
    } else {
      copy(std::get<1>(to[i].value), std::get<1>(from[i].value));
    }
  }
}

}  // namespace check
}  // namespace gradus
