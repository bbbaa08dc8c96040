#pragma once

// Reductions take one axis or a list. An empty list means all axes.

#include "gradus/kernels/squares.hpp"
#include "gradus/ops/math.hpp"
#include "gradus/ops/operators.hpp"

namespace gradus {
namespace detail {

/// A reduction's output shape: `kept` with the reduced axes as 1, and `result` as `keepdim` says.
struct Reduction {
  Shape kept, result;
  Index count = 1;  // Input elements for each output element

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

struct DivideBy {
  double divisor;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x) const {
    return x / R(divisor);
  }
};

template <Floating T, Device D>
Tensor<T, D> divided_sum(const char* op, const Tensor<T, D>& x, const Reduction& reduction, double divisor) {
  const auto sums = wide_sum_to(x, reduction.kept).reshape(reduction.result);
  return record(op, divisor == 1 ? cast<T>(sums) : map<T>(op, DivideBy{divisor}, sums), inputs(x),
                differentiable([kept = reduction.kept, divisor](const auto& dy, auto dx) {
                  auto scaled = dy;
                  if (divisor != 1)
                    scaled = creates_graph() ? dy * (1 / divisor) : map<T>("backward", DivideBy{divisor}, dy);
                  dx += expand(scaled.reshape(kept), dx.shape());
                }));
}

}  // namespace detail

/// A read-only view of x broadcast to `shape`.
template <Element T, Device D>
Tensor<T, D> broadcast_to(const Tensor<T, D>& x, const Shape& shape) {
  detail::checked_numel("broadcast_to", shape);
  detail::require_broadcasts_to("broadcast_to", x.shape(), shape);
  return detail::expand(x, shape);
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

/// What `var_or_norm` computes from Σ d², where d is x or x - mean(x), rescaled against overflow.
enum class Statistic { kVariance, kStddev, kNorm };

/// Rounding leaves x - mean(x) with a small mean of its own. Correcting for it gives a constant row exactly 0.
struct MeanSquare {
  double count, divisor;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R squares, R residual_mean) const {
    return maximum(squares - residual_mean * residual_mean * R(count), R(0)) / R(divisor);
  }
};

struct VarOrNormResult {
  bool is_root;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R mean_square, R scale) const {
    return (is_root ? opaque(sqrt(mean_square)) : opaque(mean_square / scale)) / scale;
  }
};

/// The square root's derivative is infinite at 0, where every d is 0; as in PyTorch, their product is 0.
struct VarOrNormBackward {
  bool is_root;
  double divisor;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R dy, R mean_square, R scale, R d, R residual_mean) const {
    const R twice = R(2) * (d - residual_mean);
    if (!is_root) return opaque(dy / R(divisor) * twice) / scale;
    return select(mean_square == R(0), R(0), dy * (R(0.5) / sqrt(mean_square)) / R(divisor) * twice);
  }
};

struct VarOrNormForm {
  Statistic kind;
  Reduction reduction;
  double divisor;
};

/// var, stddev and norm. No intermediate overflows unless the result does.
template <Floating T, Device D>
Tensor<T, D> var_or_norm(const char* op, Statistic kind, const Tensor<T, D>& x, const Reduction& reduction,
                         Index divisor) {
  using A = Wide<T>;
  const bool subtracts_mean = kind != Statistic::kNorm, is_root = kind != Statistic::kVariance;
  const auto count = static_cast<double>(reduction.count), by = static_cast<double>(larger(divisor, 0));
  const auto sum_of_squares = [&](const auto& terms) {
    return wide_sum_to(map<A>(op, Value<Square>{}, terms), reduction.kept);
  };
  const auto mean_of = [&](const Tensor<A, D>& terms) {
    return subtracts_mean && count > 0 ? map<A>(op, DivideBy{count}, wide_sum_to(terms, reduction.kept))
                                       : zeros<A, D>({});
  };
  const auto scale = map<A>(op, Rescaling<A>{}, sum_of_squares(x)), d = map<A>(op, Product{}, x, scale);
  if (subtracts_mean) map_into(d, Difference{}, d, mean_of(d));
  const auto residual_mean = mean_of(d),
             mean_square = map<A>(op, MeanSquare{count, by}, sum_of_squares(d), residual_mean);
  return record(op, map<T>(op, VarOrNormResult{is_root}, mean_square, scale).reshape(reduction.result), inputs(x),
                differentiable([=, x = Saved(x)](const auto& dy, auto dx) {
                  if (creates_graph())
                    return backward_through(VarOrNormForm{kind, reduction, by}, dy, Operand{dx, *x});
                  dx += map<T>("backward", VarOrNormBackward{is_root, by}, dy.reshape(scale.shape()), mean_square,
                               scale, d, residual_mean);
                }));
}

}  // namespace detail

struct VarianceOptions {
  Index correction = 1;  ///< The sum of squares is divided by the count minus this.
  bool keepdim = false;
};

template <Floating T, Device D>
Tensor<T, D> var(const Tensor<T, D>& x, const Axes& axes = {}, VarianceOptions options = {}) {
  const detail::Reduction reduction("var", x.shape(), axes, options.keepdim);
  return detail::var_or_norm("var", detail::Statistic::kVariance, x, reduction,
                             reduction.count - options.correction);
}

/// PyTorch's `std`, a name that C++ has taken.
template <Floating T, Device D>
Tensor<T, D> stddev(const Tensor<T, D>& x, const Axes& axes = {}, VarianceOptions options = {}) {
  const detail::Reduction reduction("stddev", x.shape(), axes, options.keepdim);
  return detail::var_or_norm("stddev", detail::Statistic::kStddev, x, reduction,
                             reduction.count - options.correction);
}

/// The Euclidean norm. Even one axis goes in braces, since a bare number is p in PyTorch.
template <Floating T, Device D>
Tensor<T, D> norm(const Tensor<T, D>& x, const Axes& axes = {}, bool keepdim = false) {
  return detail::var_or_norm("norm", detail::Statistic::kNorm, x, {"norm", x.shape(), axes, keepdim}, 1);
}

template <AnyTensor X, Scalar Number, class... Rest>
X norm(const X& x, Number /*p*/, Rest... /*rest*/) {
  static_assert(!Scalar<Number>, "for a p-norm, write vector_norm(x, p); for an axis, write norm(x, {axis})");
  return x;
}

namespace detail {

template <Numeric T, Device D>
Tensor<T, D> running_sum(const Tensor<T, D>& x, int axis, bool from_end) {
  const Lines lines = Lines::along(x.shape(), axis);
  auto y = Tensor<T, D>::empty(x.shape());
  D::for_each(lines.count(), lines.size, RunningSum<T>{dense(x).data(), y.mutable_data(), lines, from_end});
  return record("cumsum", std::move(y), inputs(x),
                differentiable([=](const auto& dy, auto dx) { dx += running_sum(dy, axis, !from_end); }));
}

}  // namespace detail

template <Numeric T, Device D>
Tensor<T, D> cumsum(const Tensor<T, D>& x, Index axis) {
  return detail::running_sum(x, detail::checked_axis("cumsum", axis, x.shape()), false);
}

namespace detail {

/// Where x is 0 so is the gradient, as in the fused norms.
template <std::floating_point A, Device D>
Tensor<A, D> power_or_zero(const Tensor<A, D>& x, double exponent) {
  const auto is_zero = x == 0;
  return where(is_zero, 0, pow(where(is_zero, 1, x), exponent));
}

template <std::floating_point A, Device D>
Tensor<A, D> compose(const VarOrNormForm& form, const std::vector<Tensor<A, D>>& x) {
  const Shape& kept = form.reduction.kept;
  const Tensor<A, D> d = form.kind == Statistic::kNorm
                             ? x[0]
                             : x[0] - sum_to(x[0], kept) * (1 / static_cast<double>(form.reduction.count));
  const auto mean_square = sum_to(d * d, kept).reshape(form.reduction.result) * (1 / form.divisor);
  return form.kind == Statistic::kVariance ? mean_square : power_or_zero(mean_square, 0.5);
}

}  // namespace detail
}  // namespace gradus
