#pragma once

// Elementwise selection: where, masked_fill, clamp, tril and triu.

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

/// [rows, columns] of column - row, which is 0 on the main diagonal.
template <Device D>
Tensor<Index, D> diagonal_offsets(const char* op, const Shape& shape) {
  require(shape.rank() >= 2, op, "the input needs at least two axes; got {}", shape);
  return map<Index>(op, Sum{}, arange<Index, D>(shape[-1]), arange<Index, D>(0, -shape[-2], -1).unsqueeze(1));
}

}  // namespace detail

/// a where the condition holds, otherwise b. All three broadcast.
template <Element T, Device D>
Tensor<T, D> where(const Tensor<bool, D>& condition, const Tensor<T, D>& a, const Tensor<T, D>& b) {
  return record("where", detail::map<T>("where", detail::Where{}, condition, a, b), inputs(a, b),
                [condition = Saved(condition)](const auto& dy, auto da, auto db) {
                  const auto zero = zeros<T, D>({});
                  if (da) da += detail::sum_to(where(*condition, dy, zero), da.shape());
                  if (db) db += detail::sum_to(where(*condition, zero, dy), db.shape());
                });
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

/// Zeros above the given diagonal of the last two axes.
template <Element T, Device D>
Tensor<T, D> tril(const Tensor<T, D>& x, Index diagonal = 0) {
  return where(detail::diagonal_offsets<D>("tril", x.shape()) <= diagonal, x, 0);
}

/// Zeros below the given diagonal of the last two axes.
template <Element T, Device D>
Tensor<T, D> triu(const Tensor<T, D>& x, Index diagonal = 0) {
  return where(detail::diagonal_offsets<D>("triu", x.shape()) >= diagonal, x, 0);
}

}  // namespace gradus
