#pragma once

#include "gradus/ops/arithmetic.hpp"
#include "gradus/ops/math.hpp"

// Reductions take one axis or a list. An empty list means all axes.
namespace gradus {
namespace detail {

/// A reduction's result shape, with its axes kept as 1 and as the user asked for it.
struct Reduction {
  Shape kept, result;
  Index count = 1;  // The elements behind each result

  Reduction(const char* op, const Shape& shape, const Axes& axes, bool keepdim) : kept(shape) {
    Shape reduced = Shape::filled(shape.rank(), axes.rank() == 0 ? 1 : 0);
    for (const Index axis : axes) {
      require(reduced[checked_axis(op, axis, shape)]++ == 0, op, "an axis may appear only once; got {}", axes);
    }
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (reduced[axis] != 0) count *= std::exchange(kept[axis], 1);
      if (reduced[axis] == 0 || keepdim) result.push_back(kept[axis]);
    }
  }
};

struct Quotient {
  double divisor;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x) const {
    return x / R(divisor);
  }
};

/// The slope of √v is infinite at 0, where the deviations that it multiplies are all 0. Their product is taken as
/// 0.
struct RootOfVariance {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R v) {
    return sqrt(v);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R slope(R v) {
    return select(v == R(0), R(0), R(0.5) / sqrt(v));
  }
};

template <Floating T, Device D>
Tensor<T, D> divided_sum(const char* op, const Tensor<T, D>& x, const Reduction& reduction, double divisor) {
  const auto sums = wide_sum_to(x, reduction.kept).reshape(reduction.result);
  return record(op, divisor == 1 ? cast<T>(sums) : map<T>(op, Quotient{divisor}, sums), inputs(x),
                [kept = reduction.kept, divisor](const auto& dy, auto dx) {
                  dx += stretched((divisor == 1 ? dy : map<T>("backward", Quotient{divisor}, dy)).reshape(kept),
                                  dx.shape());
                });
}

}  // namespace detail

/// A read-only view of x stretched to `shape`.
template <Element T, Device D>
Tensor<T, D> broadcast_to(const Tensor<T, D>& x, const Shape& shape) {
  detail::checked_numel("broadcast_to", shape);
  detail::require_broadcasts_to("broadcast_to", x.shape(), shape);
  return record("broadcast_to", detail::stretched(x, shape), inputs(x),
                [](const auto& dy, auto dx) { dx += detail::sum_to(dy, dx.shape()); });
}

template <Floating T, Device D>
Tensor<T, D> sum(const Tensor<T, D>& x, const Axes& axes = {}, bool keepdim = false) {
  return detail::divided_sum("sum", x, {"sum", x.shape(), axes, keepdim}, 1);
}

/// Integers and flags sum exactly, to Index.
template <Element T, Device D>
requires(!Floating<T>) Tensor<Index, D> sum(const Tensor<T, D>& x, const Axes& axes = {}, bool keepdim = false) {
  const detail::Reduction reduction("sum", x.shape(), axes, keepdim);
  return detail::wide_sum_to(x, reduction.kept).reshape(reduction.result);
}

template <Floating T, Device D>
Tensor<T, D> mean(const Tensor<T, D>& x, const Axes& axes = {}, bool keepdim = false) {
  const detail::Reduction reduction("mean", x.shape(), axes, keepdim);
  return detail::divided_sum("mean", x, reduction, static_cast<double>(reduction.count));
}

struct VarianceOptions {
  Index correction = 1;  ///< The sum of squares is divided by the count minus this.
  bool keepdim = false;
};

template <Floating T, Device D>
Tensor<T, D> var(const Tensor<T, D>& x, const Axes& axes = {}, VarianceOptions options = {}) {
  const detail::Reduction reduction("var", x.shape(), axes, options.keepdim);
  const auto wide = cast<Wide<T>>(x);
  const auto divisor = static_cast<double>(detail::larger(reduction.count - options.correction, 0));
  return cast<T>(detail::divided_sum("var", square(wide - mean(wide, axes, true)), reduction, divisor));
}

/// PyTorch's `std`, a name that C++ has taken.
template <Floating T, Device D>
Tensor<T, D> stddev(const Tensor<T, D>& x, const Axes& axes = {}, VarianceOptions options = {}) {
  return cast<T>(unary<detail::RootOfVariance>("stddev", var(cast<Wide<T>>(x), axes, options)));
}

/// The Euclidean norm.
template <Floating T, Device D>
Tensor<T, D> norm(const Tensor<T, D>& x, const Axes& axes = {}, bool keepdim = false) {
  return cast<T>(unary<detail::RootOfVariance>("norm", sum(square(cast<Wide<T>>(x)), axes, keepdim)));
}

namespace detail {

template <Numeric T, Device D>
Tensor<T, D> running_sum(const Tensor<T, D>& x, int axis, bool from_end) {
  const Lines lines = Lines::along(x.shape(), axis);
  auto y = Tensor<T, D>::empty(x.shape());
  D::for_each(lines.count(), lines.size, RunningSum<T>{dense(x).data(), y.mutable_data(), lines, from_end});
  return y;
}

}  // namespace detail

template <Numeric T, Device D>
Tensor<T, D> cumsum(const Tensor<T, D>& x, Index axis) {
  const int along = detail::checked_axis("cumsum", axis, x.shape());
  return record("cumsum", detail::running_sum(x, along, false), inputs(x),
                [along](const auto& dy, auto dx) { dx += detail::running_sum(dy, along, true); });
}

}  // namespace gradus
