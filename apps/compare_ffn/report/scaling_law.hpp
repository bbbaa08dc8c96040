#pragma once

// Fits L = E + A·(N / N₀)^−α + B·(D / D₀)^−β to losses, for N parameters and D tokens (Hoffmann and others, 2022).

#include <Eigen/Core>
#include <Eigen/LU>
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <set>
#include <vector>

#include "gradus/core/random.hpp"

namespace gradus::apps {

struct ScalingPoint {
  double parameters, tokens, loss;
};

struct ScalingLaw {
  static constexpr std::array kNames{"E", "A", "alpha", "B", "beta"};

  double parameters_unit, tokens_unit;  ///< N₀ and D₀: the geometric means of the points
  std::array<double, 5> values{};       ///< As named above. What does not vary has 0 and 0.

  double operator()(const ScalingPoint& at) const {
    return values[0] + values[1] * std::pow(at.parameters / parameters_unit, -values[2]) +
           values[3] * std::pow(at.tokens / tokens_unit, -values[4]);
  }
};

inline Index distinct_values(const std::vector<ScalingPoint>& points, double ScalingPoint::*member) {
  std::set<double> all;
  for (const ScalingPoint& point : points) all.insert(point.*member);
  return std::ssize(all);
}

/// Least squares with no negative factor. Given the exponents it is linear, so only they are searched, on grids
/// that narrow.
inline ScalingLaw fit_scaling_law(const std::vector<ScalingPoint>& points, ScalingLaw law) {
  const bool has_sizes = distinct_values(points, &ScalingPoint::parameters) > 1,
             has_budgets = distinct_values(points, &ScalingPoint::tokens) > 1;
  double least = HUGE_VAL;
  const auto attempt = [&](double alpha, double beta) {
    Eigen::Matrix3d gram = Eigen::Matrix3d::Zero();
    Eigen::Vector3d moments = Eigen::Vector3d::Zero();
    for (const ScalingPoint& point : points) {
      const Eigen::Vector3d row(1, has_sizes ? std::pow(point.parameters / law.parameters_unit, -alpha) : 0,
                                has_budgets ? std::pow(point.tokens / law.tokens_unit, -beta) : 0);
      gram += row * row.transpose();
      moments += row * point.loss;
    }
    for (int terms = 1; terms < 8; ++terms) {  // Each subset of E, A and B
      const Eigen::Vector3d used(terms & 1, has_sizes ? terms >> 1 & 1 : 0, has_budgets ? terms >> 2 : 0);
      Eigen::Matrix3d system = gram.cwiseProduct(used * used.transpose());
      system.diagonal() += Eigen::Vector3d::Ones() - used;
      const Eigen::Vector3d factors = system.inverse() * moments.cwiseProduct(used);
      const double error = factors.dot(gram * factors - 2 * moments);  // Less the losses' own squares
      if (!(factors.minCoeff() >= 0 && error < least)) continue;
      least = error;
      law.values = {factors[0], factors[1], alpha, factors[2], beta};
    }
  };
  law.values = {0, 0, 1, 0, 1};
  for (int round = 0; round < 7; ++round) {
    const double alpha = law.values[2], beta = law.values[4], step = 0.15 * std::pow(0.3, round);
    for (int i = has_sizes ? -6 : 0; i <= (has_sizes ? 6 : 0); ++i) {
      for (int j = has_budgets ? -6 : 0; j <= (has_budgets ? 6 : 0); ++j)
        attempt(std::max(alpha + i * step, 0.01), std::max(beta + j * step, 0.01));
    }
  }
  if (law.values[1] == 0) law.values[2] = 0;
  if (law.values[3] == 0) law.values[4] = 0;
  return law;
}

struct ScalingFit {
  ScalingLaw law;
  std::array<double, 5> low{}, high{};  ///< 95% intervals, from 200 fits to resampled residuals
  ScalingPoint left_out{};              ///< The point of most work
  double predicted = NAN;               ///< For it, by a fit to the others

  /// Nothing unless each of N and D has one value or at least three, and there are two points more than numbers to
  /// fit.
  static std::optional<ScalingFit> of(std::vector<ScalingPoint> points) {
    const Index sizes = distinct_values(points, &ScalingPoint::parameters),
                budgets = distinct_values(points, &ScalingPoint::tokens);
    const Index count = std::ssize(points), numbers = 1 + (sizes > 1 ? 2 : 0) + (budgets > 1 ? 2 : 0);
    if (sizes == 2 || budgets == 2 || numbers == 1 || count < numbers + 2) return std::nullopt;
    const auto real = static_cast<double>(count);
    ScalingLaw units{1, 1};
    for (const ScalingPoint& point : points) {
      units.parameters_unit *= std::pow(point.parameters, 1 / real);
      units.tokens_unit *= std::pow(point.tokens, 1 / real);
    }
    ScalingFit fit{fit_scaling_law(points, units)};

    // A fit's residuals are smaller than the errors behind them.
    const double inflation = std::sqrt(real / static_cast<double>(count - numbers));
    std::array<std::vector<double>, 5> draws;
    Rng rng{0};
    for (int round = 0; round < 200; ++round) {
      std::vector<ScalingPoint> resampled = points;
      for (ScalingPoint& point : resampled) {
        const ScalingPoint& other = points[static_cast<std::size_t>(rng.uniform() * real)];
        point.loss = fit.law(point) + inflation * (other.loss - fit.law(other));
      }
      const ScalingLaw law = fit_scaling_law(resampled, units);
      for (std::size_t i = 0; i < draws.size(); ++i) draws[i].push_back(law.values[i]);
    }
    for (std::size_t i = 0; i < draws.size(); ++i) {
      std::ranges::sort(draws[i]);
      fit.low[i] = draws[i][4];
      fit.high[i] = draws[i][195];
    }

    const auto largest = std::ranges::max_element(
        points, {}, [](const ScalingPoint& point) { return point.parameters * point.tokens; });
    fit.left_out = *largest;
    points.erase(largest);
    fit.predicted = fit_scaling_law(points, units)(fit.left_out);
    return fit;
  }
};

}  // namespace gradus::apps
