#pragma once

// The kernels that turn a convolution into matrix products: unfold, also called im2col, and its adjoint, fold.

#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// How a window slides along one axis.
struct Slide {
  Index taps, stride, dilation;
  Index outputs;

  /// The positions that are read, rounded up to whole strides, over the stride.
  GRADUS_HOST_DEVICE Index phase_length() const { return outputs + (taps - 1) * dilation / stride; }
};

/// An image is stored padded, and split by each position's remainder of the stride: [y % stride, x % stride,
/// y / stride, x / stride]. So what one tap reads for a row of outputs is contiguous.
struct Patches {
  Slide y, x;

  GRADUS_HOST_DEVICE Index taps() const { return y.taps * x.taps; }
  GRADUS_HOST_DEVICE Index outputs() const { return y.outputs * x.outputs; }
  GRADUS_HOST_DEVICE Index image_size() const { return y.stride * x.stride * y.phase_length() * x.phase_length(); }

  GRADUS_HOST_DEVICE Index offset(Index tap) const {
    const Index down = tap / x.taps * y.dilation, right = tap % x.taps * x.dilation;
    const Index phase = down % y.stride * x.stride + right % x.stride;
    return (phase * y.phase_length() + down / y.stride) * x.phase_length() + right / x.stride;
  }
};

/// Some images of each channel, [channels, all images, image], and their columns, [channels, taps, images,
/// outputs].
template <class Image, class Column>
struct Unfolding {
  Patches patches;
  Image* images;
  Column* columns;
  Index count, all_count;

  /// Calls visit(a row of the image, the same row among the columns, cursor), for one image of one channel.
  template <class Visit>
  GRADUS_HOST_DEVICE void for_each_row(Index task, Team auto team, Visit visit) const {
    const Index channel = task / count, image = task % count, width = patches.x.outputs,
                pitch = patches.x.phase_length();
    for (Index tap = 0; tap < patches.taps(); ++tap) {
      Image* const from = images + (channel * all_count + image) * patches.image_size() + patches.offset(tap);
      Column* const to = columns + ((channel * patches.taps() + tap) * count + image) * patches.outputs();
      each_in_segments(team, patches.y.outputs, width,
                       [&](Index row, auto at) { visit(from + row * pitch, to + row * width, at); });
      team.sync();
    }
  }
};

template <Floating T>
struct Unfold {
  Unfolding<const T, T> layout;

  GRADUS_HOST_DEVICE void operator()(Index task, Team auto team) const {
    layout.for_each_row(task, team, [](const T* image, T* column, auto at) { at.store(column, at.load(image)); });
  }
};

/// It adds to the images.
template <std::floating_point A>
struct Fold {
  Unfolding<A, const A> layout;

  GRADUS_HOST_DEVICE void operator()(Index task, Team auto team) const {
    layout.for_each_row(
        task, team, [](A* image, const A* column, auto at) { at.store(image, at.load(image) + at.load(column)); });
  }
};

}  // namespace gradus::detail
