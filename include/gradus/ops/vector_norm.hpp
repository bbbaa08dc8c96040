#pragma once

#include "gradus/ops/extrema.hpp"

// The p-norm, as torch.linalg.vector_norm.
namespace gradus {
namespace detail {

/// |x / unit|^p. An element that equals the unit gives 1, even if both are 0 or infinite.
struct RelativePower {
  double p;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x, R unit) const {
    return select(abs(x) == unit, R(1), pow(abs(x) / unit, R(p)));
  }
};

/// unit·sum^(1 / p)
struct RelativeRoot {
  double p;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R sum, R unit) const {
    return unit * pow(sum, R(1 / p));
  }
};

/// dx = dy·sign(x)·(|x| / y)^(p - 1) = dy·sign(x)·|x / unit|^(p - 1)·sum^(1 / p - 1), and 0 where x or y is.
struct VectorNormBackward {
  double p;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R dy, R x, R sum, R unit) const {
    const R slope = Sign::value(x) * RelativePower{p - 1}(x, unit) * pow(sum, R(1 / p - 1));
    return select(x == R(0) || unit == R(0), R(0), dy * slope);
  }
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
                  [](const auto& /*dy*/, auto /*dx*/) { fail_without_gradient(); });
  }
  if (p == 1 || reduction.count == 0) return sum(abs(x), axes, keepdim);
  if (p == 2) return norm(x, axes, keepdim);
  if (!is_finite(p)) return extreme(kOp, abs(x), axes, keepdim, p > 0);

  // In units of the element with the largest term, no power overflows.
  Tensor<A, D> unit;
  {
    const Unobserved scope;
    unit = extreme(kOp, map<A>(kOp, Value<Abs>{}, x), axes, true, p > 0);
  }
  const auto sums = wide_sum_to(map<A>(kOp, RelativePower{p}, x, unit), reduction.kept);
  return record(kOp, map<T>(kOp, RelativeRoot{p}, sums, unit).reshape(reduction.result), inputs(x),
                [=, x = Saved(x)](const auto& dy, auto dx) {
                  dx += map<T>("backward", VectorNormBackward{p}, dy.reshape(unit.shape()), *x, sums, unit);
                });
}

}  // namespace gradus
