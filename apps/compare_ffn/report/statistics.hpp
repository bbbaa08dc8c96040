#pragma once

// Means and Student's paired t-test.

#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "gradus/core/config.hpp"

namespace gradus::apps {

/// NaN if there are none.
inline double mean_of(const std::vector<double>& values) {
  return values.empty() ? NAN : std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

/// P(|T| ≤ t) for Student's t with a whole number of degrees of freedom: a finite series in θ = atan(t / √freedom).
inline double central_t_probability(double t, Index freedom) {
  const double angle = std::atan(t / std::sqrt(static_cast<double>(freedom))), cosine = std::cos(angle);
  const bool is_odd = freedom % 2 == 1;
  double series = 0, term = is_odd ? cosine : 1;
  for (Index power = is_odd ? 1 : 0; power <= freedom - 2; power += 2) {
    series += term;
    term *= cosine * cosine * static_cast<double>(power + 1) / static_cast<double>(power + 2);
  }
  return is_odd ? (angle + std::sin(angle) * series) * 2 / std::numbers::pi : std::sin(angle) * series;
}

/// The t with P(T ≤ t) = probability, for a probability in [0.5, 0.999999].
inline double t_quantile(double probability, Index freedom) {
  double low = 0, high = 1e6;
  for (int round = 0; round < 80; ++round) {
    const double middle = (low + high) / 2;
    (central_t_probability(middle, freedom) < 2 * probability - 1 ? low : high) = middle;
  }
  return low;
}

/// What paired differences say about their true mean. With fewer than two, all but `mean` is NaN.
/// By Bonferroni's rule, the intervals of so many `comparisons` all hold at once, 95 times in 100.
struct PairedTest {
  explicit PairedTest(const std::vector<double>& differences, Index comparisons = 1) : mean(mean_of(differences)) {
    const Index freedom = std::ssize(differences) - 1;
    if (freedom < 1) return;
    double squares = 0;
    for (const double difference : differences) squares += (difference - mean) * (difference - mean);
    const double error = std::sqrt(squares / static_cast<double>(freedom * (freedom + 1)));
    const double reach = t_quantile(1 - 0.025 / static_cast<double>(comparisons), freedom) * error;
    low = mean - reach;
    high = mean + reach;
    detectable = reach + t_quantile(0.8, freedom) * error;
  }

  /// For differences of losses.
  const char* verdict() const { return high < 0 ? "better" : low > 0 ? "worse" : "inconclusive"; }

  double mean;
  double low = NAN, high = NAN;  ///< The 95% interval
  double detectable = NAN;       ///< About the true mean whose interval would leave out 0 four times in five
};

}  // namespace gradus::apps
