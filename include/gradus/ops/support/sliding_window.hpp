#pragma once

// The sizes of a window that slides over an image, for convolution and pooling.

#include <algorithm>

#include "gradus/kernels/unfold.hpp"

namespace gradus {

/// One number for both axes of an image, or {down, across}.
struct Size2d {
  Index y, x;

  Size2d(Index both) : y(both), x(both) {}
  Size2d(Index down, Index across) : y(down), x(across) {}
};

namespace detail {

/// With `rounds_up`, a last window may run over the end, if it starts before the padding there.
inline Slide checked_slide(const char* op, Index size, Index taps, Index stride, Index padding, Index dilation,
                           bool rounds_up = false) {
  constexpr Index kMost = Index{1} << 28;
  require(taps >= 1 && stride >= 1 && dilation >= 1 && padding >= 0 &&
              std::max({taps, stride, dilation, padding}) <= kMost,
          op,
          "the kernel size, stride and dilation must be in [1, 2^28], and the padding in [0, 2^28]; got {}, {}, {} "
          "and {}",
          taps, stride, dilation, padding);
  const Index span = (taps - 1) * dilation + 1, room = size + 2 * padding - span + (rounds_up ? stride - 1 : 0);
  require(room >= 0 && size > 0, op,
          "the kernel spans {} positions, so it must fit in the padded input; got {} and a padding of {}", span,
          size, padding);
  const Index outputs = room / stride + 1;
  return {taps, stride, dilation, rounds_up && (outputs - 1) * stride >= size + padding ? outputs - 1 : outputs};
}

}  // namespace detail
}  // namespace gradus
