#pragma once

// Runs a case of the table. The results are plain numbers, so any type and device compares with any other.

#include <numeric>
#include <optional>

#include "gradus/check/op_table/case.hpp"
#include "gradus/check/relative_error.hpp"

namespace gradus::detail {

struct OpResult {
  Shape shape;
  std::vector<double> output;
  std::vector<std::vector<double>> gradients{};  ///< Of Σ output·weights for each input; empty if none arrived.
};

inline std::vector<std::vector<double>> draw_inputs(const char* shapes, Domain domain, const Draw& draw, Rng rng) {
  std::vector<std::vector<double>> inputs;
  for (const Shape& shape : draw.shapes(shapes)) inputs.push_back(draw_values(shape.numel(), domain, rng));
  return inputs;
}

/// Random, since equal weights would hide every gradient that sums to zero.
inline std::vector<double> output_weights(const Shape& shape, const Draw& draw) {
  Rng rng = Rng{draw.seed}.stream("weights");
  return draw_values(shape.numel(), Domain::kAny, rng);
}

template <Floating T, Device D>
Tensor<T, D> drawn_tensor(const Shape& shape, const std::vector<double>& values, const Draw& draw) {
  return laid_out(cast<T>(Tensor<double, D>::from(shape, values)), draw);
}

template <Floating T, Device D>
OpArguments<T, D> op_arguments(const OpCase<T, D>& entry, const Draw& draw,
                               const std::vector<std::vector<double>>& values) {
  OpArguments<T, D> x{draw};
  for (const Shape& shape : draw.shapes(entry.shapes)) {
    const auto& list = values[x.inputs.size()];
    x.inputs.push_back(drawn_tensor<T, D>(shape, list, draw).requires_grad(entry.has_gradient));
    x.wide.push_back(drawn_tensor<Wide<T>, D>(shape, list, draw).requires_grad(entry.has_gradient));
  }
  return x;
}

/// What is checked of a case: its op, or something derived from that, as in second_order.hpp.
template <Floating T, Device D>
using CaseFunction = Tensor<Wide<T>, D> (*)(const OpCase<T, D>&, const OpArguments<T, D>&);

template <Floating T, Device D>
Tensor<Wide<T>, D> op_itself(const OpCase<T, D>& entry, const OpArguments<T, D>& x) {
  return entry.op(x);
}

/// Forward, and `passes` times backward. From the second pass on, kernels add to a gradient that is already there.
template <Floating T, Device D>
OpResult run_op(const OpCase<T, D>& entry, const Draw& draw, int passes = 1,
                CaseFunction<T, D> function = op_itself<T, D>) {
  const auto x = op_arguments(entry, draw, draw_inputs(entry.shapes, entry.domain, draw, Rng{draw.seed}));
  const auto y = function(entry, x);
  OpResult result{y.shape(), as_doubles(y)};
  if (!entry.has_gradient) return result;

  const auto weights = drawn_tensor<Wide<T>, D>(y.shape(), output_weights(y.shape(), draw), draw);
  for (int pass = 1; pass <= passes; ++pass) y.backward(weights / passes, {.retain_graph = pass < passes});
  for (std::size_t i = 0; i < x.inputs.size(); ++i) {
    auto& gradient = result.gradients.emplace_back();
    if (x.inputs[i].has_grad()) gradient = as_doubles(x.inputs[i].grad());
    if (x.wide[i].has_grad()) gradient = as_doubles(x.wide[i].grad());
  }
  return result;
}

template <Floating T, Device D>
OpResult run_composed_form(OpCase<T, D> entry, const Draw& draw, CaseFunction<T, D> function = op_itself<T, D>) {
  entry.op = entry.composed;
  return run_op(entry, draw, 1, function);
}

/// The worst relative error of the output and the gradients.
inline double relative_error(const OpResult& actual, const OpResult& expected, double least_scale = 0) {
  if (actual.shape != expected.shape || actual.gradients.size() != expected.gradients.size())
    return kInfinity<double>;
  double worst = relative_error(actual.output, expected.output, least_scale);
  for (std::size_t i = 0; i < actual.gradients.size(); ++i) {
    worst = std::max(worst, relative_error(actual.gradients[i], expected.gradients[i], least_scale));
  }
  return worst;
}

/// The worst relative error of the inputs' gradients against central differences along random directions, which
/// involve every element. Nothing if both sides are all zero for an input: then the check has shown nothing.
template <Device D>
std::optional<double> finite_difference_error(const OpCase<double, D>& entry, const Draw& draw,
                                              CaseFunction<double, D> function = op_itself<double, D>) {
  constexpr double kStep = 1e-6;
  constexpr int kDirections = 3;
  const OpResult result = run_op(entry, draw, 1, function);
  const auto inputs = draw_inputs(entry.shapes, entry.domain, draw, Rng{draw.seed});
  const auto weights = output_weights(result.shape, draw);
  const auto dot = [](const auto& a, const auto& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  const NoGrad no_grad;
  Rng rng = Rng{draw.seed}.stream("directions");

  std::optional<double> worst;
  for (std::size_t input = 0; input < result.gradients.size(); ++input) {
    std::vector<double> analytic, numeric;
    for (int trial = 0; trial < kDirections; ++trial) {
      const auto direction = draw_values(std::ssize(inputs[input]), Domain::kAny, rng);
      const auto loss_at = [&](double distance) {
        auto perturbed = inputs;
        for (std::size_t i = 0; i < direction.size(); ++i) perturbed[input][i] += distance * direction[i];
        return dot(weights, as_doubles(function(entry, op_arguments(entry, draw, perturbed))));
      };
      analytic.push_back(dot(result.gradients[input], direction));
      numeric.push_back((loss_at(kStep) - loss_at(-kStep)) / (2 * kStep));
    }
    if (dot(analytic, analytic) + dot(numeric, numeric) == 0) return std::nullopt;
    const bool is_valid = is_finite(dot(numeric, numeric));
    worst = std::max(worst.value_or(0), is_valid ? relative_error(analytic, numeric) : kInfinity<double>);
  }
  return worst;
}

}  // namespace gradus::detail
