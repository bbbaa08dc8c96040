#pragma once

// How the lessons and the exercises compare two tensors.

#include <cmath>
#include <vector>

#include "gradus/autograd/autograd.hpp"

namespace gradus::apps {

/// Whether the shapes are equal, and ‖a − b‖ ≤ tolerance·‖b‖. The default allows for float's rounding.
inline bool is_close(const Tensor<float>& a, const Tensor<float>& b, double tolerance = 1e-4) {
  if (!a.defined() || a.shape() != b.shape()) return false;
  const std::vector<float> first = a.to_vector(), second = b.to_vector();
  double gap = 0, size = 0;
  for (std::size_t i = 0; i < first.size(); ++i) {
    gap += std::pow(first[i] - second[i], 2);
    size += std::pow(second[i], 2);
  }
  return std::sqrt(gap) <= tolerance * std::sqrt(size);
}

}  // namespace gradus::apps
