#pragma once

// The relative error between two lists of values.

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "gradus/autograd/autograd.hpp"

namespace gradus::detail {

/// A tensor's values on the host, in row-major order.
template <Element T, Device D>
std::vector<double> as_doubles(const Tensor<T, D>& x) {
  std::vector<double> values;
  for (const T value : x.to_vector()) values.push_back(static_cast<double>(static_cast<Wide<T>>(value)));
  return values;
}

/// The largest difference, as a share of the largest expected magnitude or of `least_scale`. It is infinite unless
/// the sizes, the NaNs and the infinities all match.
inline double relative_error(std::span<const double> actual, std::span<const double> expected,
                             double least_scale = 0) {
  if (actual.size() != expected.size()) return kInfinity<double>;
  double difference = 0, scale = least_scale;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i], b = expected[i];
    if (is_finite(a) && is_finite(b)) {
      difference = std::max(difference, std::abs(a - b));
      scale = std::max(scale, std::abs(b));
    } else if (a != b && !(is_nan(a) && is_nan(b))) {
      return kInfinity<double>;
    }
  }
  return difference == 0 ? 0 : difference / scale;
}

}  // namespace gradus::detail
