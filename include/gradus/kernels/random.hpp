#pragma once

// The kernel that fills a tensor with random numbers.

#include "gradus/core/random.hpp"
#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// Fills y with uniform numbers in [0, 1), or with standard normal ones by the Box-Muller transform.
template <std::floating_point A, bool kNormal>
struct RandomFill {
  static constexpr Index kWidth = 1024;
  A* y;
  Index count;
  RandomKey key;
  Index first_counter;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const Index first = first_counter + row * kWidth;
    team.each(smaller(kWidth, count - row * kWidth), [&](auto at) {
      auto value = at.generate([&](Index column) { return key.uniform(first + column); });
      if constexpr (kNormal) {
        const RandomKey angle_key{mix64(key.value)};
        const auto revolutions = at.generate([&](Index column) { return angle_key.uniform(first + column); });
        value = sqrt(log(A(1) - value) * A(-2)) * cos(revolutions * A(6.283185307179586));
      }
      at.store(y + row * kWidth, value);
    });
  }
};

}  // namespace gradus::detail
