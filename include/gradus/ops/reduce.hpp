#pragma once

#include "gradus/kernels/squares.hpp"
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

namespace detail {

/// What `spread` makes of Σ d², where d is x or x - mean(x), times the scale.
enum class Spread { kVariance, kDeviation, kNorm };

/// The mean's rounding leaves d with a mean of its own, the drift. Less that, a constant row gives exactly 0.
struct MeanSquare {
  double count, divisor;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R squares, R drift) const {
    return maximum(squares - drift * drift * R(count), R(0)) / R(divisor);
  }
};

struct UnscaledSpread {
  bool is_root;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R mean_square, R scale) const {
    return (is_root ? opaque(sqrt(mean_square)) : opaque(mean_square / scale)) / scale;
  }
};

/// A root's slope is infinite at 0, where every d is 0; as in PyTorch, their product is 0.
struct SpreadBackward {
  bool is_root;
  double divisor;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R dy, R mean_square, R scale, R d, R drift) const {
    const R twice = R(2) * (d - drift);
    if (!is_root) return opaque(dy / R(divisor) * twice) / scale;
    return select(mean_square == R(0), R(0), dy * (R(0.5) / sqrt(mean_square)) / R(divisor) * twice);
  }
};

/// var, stddev and norm. Each is right wherever the result itself is in range.
template <Floating T, Device D>
Tensor<T, D> spread(const char* op, Spread kind, const Tensor<T, D>& x, const Reduction& reduction, Index divisor) {
  using A = Wide<T>;
  const bool centres = kind != Spread::kNorm, is_root = kind != Spread::kVariance;
  const auto count = static_cast<double>(reduction.count), by = static_cast<double>(larger(divisor, 0));
  const auto squares_of = [&](const auto& terms) {
    return wide_sum_to(map<A>(op, Value<Square>{}, terms), reduction.kept);
  };
  const auto centre_of = [&](const Tensor<A, D>& terms) {
    return centres && count > 0 ? map<A>(op, Quotient{count}, wide_sum_to(terms, reduction.kept)) : zeros<A, D>({});
  };
  const auto scale = map<A>(op, Rescaling<A>{}, squares_of(x)), d = map<A>(op, Product{}, x, scale);
  if (centres) map_into(d, Difference{}, d, centre_of(d));
  const auto drift = centre_of(d), mean_square = map<A>(op, MeanSquare{count, by}, squares_of(d), drift);
  return record(op, map<T>(op, UnscaledSpread{is_root}, mean_square, scale).reshape(reduction.result), inputs(x),
                [=](const auto& dy, auto dx) {
                  dx += map<T>("backward", SpreadBackward{is_root, by}, dy.reshape(scale.shape()), mean_square,
                               scale, d, drift);
                });
}

}  // namespace detail

struct VarianceOptions {
  Index correction = 1;  ///< The sum of squares is divided by the count minus this.
  bool keepdim = false;
};

template <Floating T, Device D>
Tensor<T, D> var(const Tensor<T, D>& x, const Axes& axes = {}, VarianceOptions options = {}) {
  const detail::Reduction reduction("var", x.shape(), axes, options.keepdim);
  return detail::spread("var", detail::Spread::kVariance, x, reduction, reduction.count - options.correction);
}

/// PyTorch's `std`, a name that C++ has taken.
template <Floating T, Device D>
Tensor<T, D> stddev(const Tensor<T, D>& x, const Axes& axes = {}, VarianceOptions options = {}) {
  const detail::Reduction reduction("stddev", x.shape(), axes, options.keepdim);
  return detail::spread("stddev", detail::Spread::kDeviation, x, reduction, reduction.count - options.correction);
}

/// The Euclidean norm. The second argument is the axes, and not PyTorch's p: for that, see `vector_norm`.
template <Floating T, Device D>
Tensor<T, D> norm(const Tensor<T, D>& x, const Axes& axes = {}, bool keepdim = false) {
  return detail::spread("norm", detail::Spread::kNorm, x, {"norm", x.shape(), axes, keepdim}, 1);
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
