#pragma once

// Sums of squares that stay in range.
// A sum of squares overflows and underflows long before its root does. When it nears either end of the range, it is
// taken again of the numbers times a power of two, which changes none of their digits.

#include "gradus/kernels/real.hpp"

namespace gradus::detail {

template <std::floating_point A>
struct SquaresRange {
  static constexpr bool kIsFloat = std::same_as<A, float>;
  static constexpr A kLow = A(kIsFloat ? 0x1p-60 : 0x1p-300), kHigh = A(kIsFloat ? 0x1p100 : 0x1p760);
  static constexpr A kUp = A(kIsFloat ? 0x1p80 : 0x1p530), kDown = 1 / kUp;
};

/// The factor for numbers whose squares sum to `squares`. It is 1 for all ordinary ones.
template <std::floating_point A>
struct Rescaling {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R squares) const {
    using Range = SquaresRange<A>;
    return select(squares < R(Range::kLow), R(Range::kUp),
                  select(squares > R(Range::kHigh), R(Range::kDown), R(1)));
  }
};

/// (x·scale)²
template <Real R>
GRADUS_HOST_DEVICE R scaled_square(R x, Scalar auto scale) {
  const R scaled = opaque(x * R(scale));
  return scaled * scaled;
}

}  // namespace gradus::detail
