#pragma once

// Dropout's mask and kernel.

#include "gradus/core/random.hpp"
#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// Which elements dropout keeps. The first counter is read on the device, so a replayed step draws anew.
struct DropoutMask {
  float probability = 0;
  RandomKey key{};
  const Index* first_counter = nullptr;

  /// 0 for a dropped element, and 1 / (1 - p) for a kept one.
  template <std::floating_point A>
  GRADUS_HOST_DEVICE A factor(Index counter) const {
    return key.uniform(counter) < probability ? A(0) : A(1) / (A(1) - A(probability));
  }
};

/// y = x·factor. The gradient is the same kernel on dy.
template <Floating T>
struct DropoutKernel {
  using Stored = T;
  static constexpr Index kWidth = 1024;
  const T* x;
  T* y;
  Index count;
  DropoutMask mask;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const Index start = row * kWidth;
    const Index counter = *mask.first_counter + start;
    team.each(smaller(kWidth, count - start), [&](auto at) {
      const auto factor = at.generate([&](Index column) { return mask.factor<Wide<T>>(counter + column); });
      at.store(y + start, at.load(x + start) * factor);
    });
  }
};

}  // namespace gradus::detail
