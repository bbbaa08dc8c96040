#pragma once

// Resizing of images, by the nearest pixel or bilinearly.

#include "gradus/ops/cast.hpp"
#include "gradus/ops/index.hpp"
#include "gradus/ops/operators.hpp"
#include "gradus/ops/support/sliding_window.hpp"

namespace gradus {

enum class Interpolation { kNearest, kBilinear };

struct InterpolateOptions {
  Interpolation mode = Interpolation::kNearest;
  bool align_corners = false;  ///< For kBilinear: the corner pixels' centres coincide, and not the images' edges.
};

namespace detail {

/// Output i reads the input at max(slope·i + offset, 0) / denominator. Whole numbers keep that exact.
template <std::floating_point A>
struct SourcePositions {
  Index slope, offset, denominator, last;
  Index *below, *above;
  A* fraction;

  GRADUS_HOST_DEVICE void operator()(Index i) const {
    const Index numerator = larger(slope * i + offset, 0);
    below[i] = numerator / denominator;
    above[i] = smaller(below[i] + 1, last);
    fraction[i] = static_cast<A>(numerator % denominator) / static_cast<A>(denominator);
  }
};

/// `axis` is -1 or -2.
template <std::floating_point A, Device D>
Tensor<A, D> resized(const Tensor<A, D>& x, Index axis, Index size, InterpolateOptions options) {
  const Index in = x.size(axis);
  const auto below = Tensor<Index, D>::empty({size}), above = Tensor<Index, D>::empty({size});
  const auto fraction = Tensor<A, D>::empty(axis == -1 ? Shape{size} : Shape{size, 1});
  const auto locate = [&](Index slope, Index offset, Index denominator) {
    D::for_each(size, 8,
                SourcePositions<A>{slope, offset, denominator, in - 1, below.mutable_data(), above.mutable_data(),
                                   fraction.mutable_data()});
  };
  if (options.mode == Interpolation::kNearest) {
    locate(in, 0, size);
    return index_select(x, axis, below);
  }
  options.align_corners ? locate(in - 1, 0, larger(size - 1, 1)) : locate(2 * in, in - size, 2 * size);
  return index_select(x, axis, below) * (1 - fraction) + index_select(x, axis, above) * fraction;
}

}  // namespace detail

/// [batch, channels, height, width] gives [batch, channels, size.y, size.x].
template <Floating T, Device D>
Tensor<T, D> interpolate(const Tensor<T, D>& x, Size2d size, InterpolateOptions options = {}) {
  require(
      x.rank() == 4 && x.size(2) > 0 && x.size(3) > 0 && size.y > 0 && size.x > 0, "interpolate",
      "the input must be [batch, channels, height, width], and both images must have pixels; got {} and [{}, {}]",
      x.shape(), size.y, size.x);
  require(options.mode == Interpolation::kBilinear || !options.align_corners, "interpolate",
          "align_corners needs the mode kBilinear; got kNearest");
  return cast<T>(detail::resized(detail::resized(cast<Wide<T>>(x), -1, size.x, options), -2, size.y, options));
}

}  // namespace gradus
