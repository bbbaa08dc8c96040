#pragma once

// Elementwise selection: where, masked_fill, clamp, tril and triu.

#include <algorithm>
#include <optional>

#include "gradus/ops/compare.hpp"

namespace gradus {
namespace detail {

struct Where {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R condition, R a, R b) const {
    return select(condition != R(0), a, b);
  }
};

template <Scalar A>
struct Clamp {
  A low, high;
  template <Real R>
  GRADUS_HOST_DEVICE R value(R x) const {
    return minimum(maximum(x, R(low)), R(high));
  }
  template <Real R>
  GRADUS_HOST_DEVICE R derivative(R x) const {
    return indicator<R>(!is_flat(x));
  }
  template <Real R>
  GRADUS_HOST_DEVICE auto is_flat(R x) const {
    return !(x >= R(low) && x <= R(high));
  }
};

/// [rows, 1]: the column in which each row meets a diagonal.
template <Device D>
Tensor<Index, D> diagonal_columns(const char* op, const Shape& shape, Index diagonal) {
  require(shape.rank() >= 2, op, "the input needs at least two axes; got {}", shape);
  const Index first = std::clamp(diagonal, -shape[-2], shape[-1]);
  return arange<Index, D>(first, first + shape[-2]).unsqueeze(1);
}

}  // namespace detail

/// a where the condition holds, otherwise b. All three broadcast.
template <Element T, Device D>
Tensor<T, D> where(const Tensor<bool, D>& condition, const Tensor<T, D>& a, const Tensor<T, D>& b) {
  return record("where", detail::map<T>("where", detail::Where{}, condition, a, b), inputs(a, b),
                differentiable([condition = Saved(condition)](const auto& dy, auto da, auto db) {
                  const auto zero = zeros<T, D>({});
                  if (da) da += detail::sum_to(where(*condition, dy, zero), da.shape());
                  if (db) db += detail::sum_to(where(*condition, zero, dy), db.shape());
                }));
}

template <Element T, Device D>
Tensor<T, D> where(const Tensor<bool, D>& condition, const Tensor<T, D>& a, detail::ScalarFor<T> auto b) {
  return where(condition, a, full<T, D>({}, b));
}

template <Element T, Device D>
Tensor<T, D> where(const Tensor<bool, D>& condition, detail::ScalarFor<T> auto a, const Tensor<T, D>& b) {
  return where(condition, full<T, D>({}, a), b);
}

template <Element T, Device D>
Tensor<T, D> masked_fill(const Tensor<T, D>& x, const Tensor<bool, D>& mask, detail::ScalarFor<T> auto value) {
  return where(mask, value, x);
}

template <Numeric T, Device D>
Tensor<T, D> clamp(const Tensor<T, D>& x, detail::ScalarFor<T> auto low, detail::ScalarFor<T> auto high) {
  // The bounds are rounded as the elements were, so that an element that was clamped before keeps its gradient.
  using Rounded = std::conditional_t<Floating<T>, T, Index>;
  return unary("clamp", x, detail::Clamp<Wide<T>>{static_cast<Rounded>(low), static_cast<Rounded>(high)});
}

/// The one-sided forms. `clamp(x, std::nullopt, high)` is PyTorch's `clamp(x, None, high)`.
template <Numeric T, Device D>
Tensor<T, D> clamp_min(const Tensor<T, D>& x, detail::ScalarFor<T> auto low) {
  if constexpr (Floating<T>) {
    return clamp(x, low, kInfinity<float>);
  } else {
    return clamp(x, low, std::numeric_limits<Index>::max());
  }
}

template <Numeric T, Device D>
Tensor<T, D> clamp_max(const Tensor<T, D>& x, detail::ScalarFor<T> auto high) {
  if constexpr (Floating<T>) {
    return clamp(x, -kInfinity<float>, high);
  } else {
    return clamp(x, std::numeric_limits<Index>::min(), high);
  }
}

template <Numeric T, Device D>
Tensor<T, D> clamp(const Tensor<T, D>& x, detail::ScalarFor<T> auto low, std::nullopt_t /*high*/ = std::nullopt) {
  return clamp_min(x, low);
}

template <Numeric T, Device D>
Tensor<T, D> clamp(const Tensor<T, D>& x, std::nullopt_t /*low*/, detail::ScalarFor<T> auto high) {
  return clamp_max(x, high);
}

/// Zeros above the given diagonal of the last two axes.
template <Element T, Device D>
Tensor<T, D> tril(const Tensor<T, D>& x, Index diagonal = 0) {
  const auto last = detail::diagonal_columns<D>("tril", x.shape(), diagonal);
  return where(arange<Index, D>(x.size(-1)) <= last, x, 0);
}

/// Zeros below the given diagonal of the last two axes.
template <Element T, Device D>
Tensor<T, D> triu(const Tensor<T, D>& x, Index diagonal = 0) {
  const auto first = detail::diagonal_columns<D>("triu", x.shape(), diagonal);
  return where(first <= arange<Index, D>(x.size(-1)), x, 0);
}

}  // namespace gradus
