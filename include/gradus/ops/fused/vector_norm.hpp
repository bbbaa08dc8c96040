#pragma once

// The p-norm, as torch.linalg.vector_norm.

#include "gradus/ops/extrema.hpp"

namespace gradus {
namespace detail {

/// |x / scale|^p. An element that equals the scale gives 1, even if both are 0 or infinite.
struct ScaledPower {
  double p;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x, R scale) const {
    return select(abs(x) == scale, R(1), pow(abs(x) / scale, R(p)));
  }
};

/// scale·sum^(1 / p)
struct UnscaledRoot {
  double p;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R sum, R scale) const {
    return scale * pow(sum, R(1 / p));
  }
};

/// dx = dy·sign(x)·(|x| / y)^(p - 1) = dy·sign(x)·|x / scale|^(p - 1)·sum^(1 / p - 1), and 0 where x or y is.
struct VectorNormBackward {
  double p;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R dy, R x, R sum, R scale) const {
    const R derivative = Sign::value(x) * ScaledPower{p - 1}(x, scale) * pow(sum, R(1 / p - 1));
    return select(x == R(0) || scale == R(0), R(0), dy * derivative);
  }
};

struct VectorNormForm {
  double p;
  Reduction reduction;
};

}  // namespace detail

/// (Σ |x|^p)^(1 / p). An infinite p gives the largest or smallest |x|. p = 0 counts the elements that are not 0,
/// and has no gradient.
template <Floating T, Device D>
Tensor<T, D> vector_norm(const Tensor<T, D>& x, double p = 2, const Axes& axes = {}, bool keepdim = false) {
  using namespace detail;
  using A = Wide<T>;
  constexpr const char* kOp = "vector_norm";
  const Reduction reduction(kOp, x.shape(), axes, keepdim);
  require(!is_nan(p), kOp, "p must be a number; got {}", p);
  require(reduction.count > 0 || (p >= 0 && is_finite(p)), kOp,
          "a negative or infinite p needs at least one element; got {} for {}", p, x.shape());
  if (p == 0) {
    return record(kOp, cast<T>(sum(x != 0, axes, keepdim)), inputs(x),
                  differentiable([](const auto& /*dy*/, auto /*dx*/) { fail_without_gradient(); }));
  }
  if (p == 1 || reduction.count == 0) return sum(abs(x), axes, keepdim);
  if (p == 2) return norm(x, axes, keepdim);
  if (!is_finite(p)) return extreme(kOp, abs(x), axes, keepdim, p > 0);

  // Divide by the element with the largest term, so that no power overflows.
  Tensor<A, D> scale;
  {
    const Unobserved scope;
    scale = extreme(kOp, map<A>(kOp, Value<Abs>{}, x), axes, true, p > 0);
  }
  const auto sums = wide_sum_to(map<A>(kOp, ScaledPower{p}, x, scale), reduction.kept);
  return record(kOp, map<T>(kOp, UnscaledRoot{p}, sums, scale).reshape(reduction.result), inputs(x),
                differentiable([=, x = Saved(x)](const auto& dy, auto dx) {
                  if (creates_graph()) return backward_through(VectorNormForm{p, reduction}, dy, Operand{dx, *x});
                  dx += map<T>("backward", VectorNormBackward{p}, dy.reshape(scale.shape()), *x, sums, scale);
                }));
}

namespace detail {

template <std::floating_point A, Device D>
Tensor<A, D> compose(const VectorNormForm& form, const std::vector<Tensor<A, D>>& x) {
  const auto sums = sum_to(power_or_zero(abs(x[0]), form.p), form.reduction.kept);
  return power_or_zero(sums, 1 / form.p).reshape(form.reduction.result);
}

}  // namespace detail
}  // namespace gradus
