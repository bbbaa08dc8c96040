#pragma once

// Exercise 15: a scaling law, fitted to small runs and tested on a larger one.

#include "exercises/course/tensors.hpp"

namespace gradus::course {

struct Run {
  double flops, parameters, loss;
};

/// y = scale·x^exponent
struct PowerLaw {
  double scale, exponent;
};

/// The steps that a budget buys, to the nearest whole number. A token costs 6 FLOPs for each parameter.
Index steps_for(double flops, double parameters, Index tokens_per_step);

/// The least-squares line through the points (ln x, ln y).
PowerLaw fit_power_law(const std::vector<double>& x, const std::vector<double>& y);

/// The run with the lowest loss at each budget, from the smallest budget to the largest. `runs` has any order.
std::vector<Run> frontier(const std::vector<Run>& runs);

/// The best size for a new budget, and its loss, each from a power law through the frontier.
Run predict(const std::vector<Run>& runs, double flops);

}  // namespace gradus::course
