#pragma once

// Max and average pooling over the last axis, or the last two. Any axes before them are kept.

#include "gradus/ops/index.hpp"
#include "gradus/ops/support/sliding_window.hpp"

namespace gradus {

/// `Size` is Index for one axis, and Size2d for two.
template <class Size>
struct MaxPoolOptions {
  Size stride = 0;   ///< 0 is the kernel size.
  Size padding = 0;  ///< On both sides, and at most half the kernel size
  Size dilation = 1;
  bool ceil_mode = false;  ///< Keep a last window that runs over the end.
};

template <class Size>
struct AvgPoolOptions {
  Size stride = 0;
  Size padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};

namespace detail {

struct PoolAxis {
  Slide slide;
  Index size, padding;

  PoolAxis(const char* op, Index length, Index taps, Index stride, Index pad, Index dilation, bool ceil_mode)
      : slide(checked_slide(op, length, taps, stride, pad, dilation, ceil_mode)), size(length), padding(pad) {
    require(pad <= taps / 2, op, "the padding must be at most half the kernel size; got {} and {}", pad, taps);
    require(dilation <= length || pad == 0, op, "a dilation of {} could miss all of {} padded positions", dilation,
            length);
  }

  // An output's window inside the input is first, first + dilation, ... before end.
  GRADUS_HOST_DEVICE Index first(Index output) const {
    const Index start = output * slide.stride - padding;
    return start >= 0 ? start : start + round_up(-start, slide.dilation);
  }
  GRADUS_HOST_DEVICE Index end(Index output, Index limit) const {
    return smaller(output * slide.stride - padding + (slide.taps - 1) * slide.dilation + 1, limit);
  }
  GRADUS_HOST_DEVICE Index count(Index output, bool includes_padding) const {
    return includes_padding ? end(output, size + padding) - (output * slide.stride - padding)
                            : end(output, size) - first(output);
  }
};

struct Pooling {
  const char* op;
  PoolAxis y, x;

  Shape result(const Shape& shape) const { return shape.with(-2, y.slide.outputs).with(-1, x.slide.outputs); }
  Index work_in_row() const { return x.slide.outputs * y.slide.taps * x.slide.taps; }

  /// Calls visit(position in the image) over an output's window.
  template <class Visit>
  GRADUS_HOST_DEVICE void for_each_tap(Index row, Index column, Visit visit) const {
    const Index left = x.first(column), right = x.end(column, x.size), bottom = y.end(row, y.size);
    for (Index down = y.first(row); down < bottom; down += y.slide.dilation) {
      for (Index across = left; across < right; across += x.slide.dilation) visit(down * x.size + across);
    }
  }
};

/// For one row of outputs, where each window's first largest element is. As in PyTorch, the last NaN wins.
template <Floating T>
struct FindMaxima {
  Pooling pooling;
  const T* images;
  Index* positions;

  GRADUS_HOST_DEVICE void operator()(Index task) const {
    const Pooling p = pooling;
    const Index row = task % p.y.slide.outputs;
    const T* const image = images + task / p.y.slide.outputs * p.y.size * p.x.size;
    for (Index column = 0; column < p.x.slide.outputs; ++column) {
      Index best = p.y.first(row) * p.x.size + p.x.first(column);
      auto largest = -kInfinity<Wide<T>>;
      p.for_each_tap(row, column, [&](Index position) {
        const auto value = static_cast<Wide<T>>(image[position]);
        const Index wins = -static_cast<Index>(static_cast<int>(value > largest) | static_cast<int>(is_nan(value)));
        best += (position - best) & wins;  // A branch here would be unpredictable.
        largest = is_nan(value) ? kInfinity<Wide<T>> : (largest < value ? value : largest);
      });
      positions[task * p.x.slide.outputs + column] = best;
    }
  }
};

/// The means of one image, or as the adjoint, spreads them over an image of zeros.
template <std::floating_point A>
struct AverageWindows {
  Pooling pooling;
  bool includes_padding, is_adjoint;
  const A* from;
  A* to;

  GRADUS_HOST_DEVICE void operator()(Index image) const {
    const Pooling p = pooling;
    const Index start = image * p.y.size * p.x.size;
    Index output = image * p.y.slide.outputs * p.x.slide.outputs;
    for (Index row = 0; row < p.y.slide.outputs; ++row) {
      for (Index column = 0; column < p.x.slide.outputs; ++column, ++output) {
        const auto count = static_cast<A>(p.y.count(row, includes_padding) * p.x.count(column, includes_padding));
        A value = is_adjoint ? from[output] / count : 0;
        if (is_adjoint) {
          p.for_each_tap(row, column, [&](Index position) { to[start + position] += value; });
        } else {
          p.for_each_tap(row, column, [&](Index position) { value += from[start + position]; });
          to[output] = value / count;
        }
      }
    }
  }
};

template <std::floating_point A, Device D>
Tensor<A, D> average(const Tensor<A, D>& x, const Pooling& p, bool includes_padding, bool is_adjoint) {
  auto y = is_adjoint ? zeros<A, D>(x.shape().with(-2, p.y.size).with(-1, p.x.size))
                      : Tensor<A, D>::empty(p.result(x.shape()));
  D::for_each(x.shape().product(0, x.rank() - 2), p.y.slide.outputs * p.work_in_row(),
              AverageWindows<A>{p, includes_padding, is_adjoint, dense(x).data(), y.mutable_data()});
  return record(p.op, std::move(y), inputs(x), differentiable([=](const auto& dy, auto dx) {
                  dx += average(dy, p, includes_padding, !is_adjoint);
                }));
}

inline Pooling checked_pooling(const char* op, const Shape& shape, Size2d kernel, const MaxPoolOptions<Size2d>& o) {
  require(shape.rank() >= 2, op, "the input needs at least two axes; got {}", shape);
  const Size2d stride{o.stride.y == 0 ? kernel.y : o.stride.y, o.stride.x == 0 ? kernel.x : o.stride.x};
  return {op,
          {op, shape[-2], kernel.y, stride.y, o.padding.y, o.dilation.y, o.ceil_mode},
          {op, shape[-1], kernel.x, stride.x, o.padding.x, o.dilation.x, o.ceil_mode}};
}

template <Floating T, Device D>
Tensor<T, D> max_pool(const char* op, const Tensor<T, D>& x, Size2d kernel, const MaxPoolOptions<Size2d>& options) {
  const Pooling p = checked_pooling(op, x.shape(), kernel, options);
  const Index images = x.shape().product(0, x.rank() - 2);
  const auto flat = x.reshape({images, p.y.size * p.x.size}).contiguous();
  const auto positions = Tensor<Index, D>::empty({images, p.y.slide.outputs * p.x.slide.outputs});
  D::for_each(images * p.y.slide.outputs, p.work_in_row(), FindMaxima<T>{p, flat.data(), positions.mutable_data()});
  return gather_lines(op, flat, 1, positions).reshape(p.result(x.shape()));
}

template <Floating T, Device D>
Tensor<T, D> avg_pool(const char* op, const Tensor<T, D>& x, Size2d kernel, const AvgPoolOptions<Size2d>& o) {
  const Pooling p = checked_pooling(op, x.shape(), kernel, {o.stride, o.padding, 1, o.ceil_mode});
  return cast<T>(average(cast<Wide<T>>(x), p, o.count_include_pad, false));
}

}  // namespace detail

template <Floating T, Device D>
Tensor<T, D> max_pool2d(const Tensor<T, D>& x, Size2d kernel_size, const MaxPoolOptions<Size2d>& options = {}) {
  return detail::max_pool("max_pool2d", x, kernel_size, options);
}

template <Floating T, Device D>
Tensor<T, D> avg_pool2d(const Tensor<T, D>& x, Size2d kernel_size, const AvgPoolOptions<Size2d>& options = {}) {
  return detail::avg_pool("avg_pool2d", x, kernel_size, options);
}

template <Floating T, Device D>
Tensor<T, D> max_pool1d(const Tensor<T, D>& x, Index kernel_size, const MaxPoolOptions<Index>& o = {}) {
  const MaxPoolOptions<Size2d> as_2d{{1, o.stride}, {0, o.padding}, {1, o.dilation}, o.ceil_mode};
  return detail::max_pool("max_pool1d", x.unsqueeze(-2), {1, kernel_size}, as_2d).squeeze(-2);
}

template <Floating T, Device D>
Tensor<T, D> avg_pool1d(const Tensor<T, D>& x, Index kernel_size, const AvgPoolOptions<Index>& o = {}) {
  const AvgPoolOptions<Size2d> as_2d{{1, o.stride}, {0, o.padding}, o.ceil_mode, o.count_include_pad};
  return detail::avg_pool("avg_pool1d", x.unsqueeze(-2), {1, kernel_size}, as_2d).squeeze(-2);
}

}  // namespace gradus
