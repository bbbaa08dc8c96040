#pragma once

// +, - and * with broadcasting, each with its gradient. `sum_to` adds a gradient up over the broadcast axes.

#include "gradus/ops/support/summation.hpp"

namespace gradus {
namespace detail {

struct Difference {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R a, R b) const {
    return a - b;
  }
};

/// scale·x + shift
template <Scalar A>
struct Affine {
  A scale, shift;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x) const {
    return x * R(scale) + R(shift);
  }
};

/// Implements +, - and * between a tensor and a scalar. Backward needs no saved tensors.
template <Numeric T, Device D>
Tensor<T, D> affine(const char* op, const Tensor<T, D>& x, Wide<T> scale, Wide<T> shift) {
  return record(
      op, map<T>(op, Affine<Wide<T>>{scale, shift}, x), inputs(x),
      differentiable([scale](const auto& dy, auto dx) { dx += scale == 1 ? dy : affine("mul", dy, scale, 0); }));
}

}  // namespace detail

template <Numeric T, Device D>
Tensor<T, D> operator-(const Tensor<T, D>& x) {
  return detail::affine("neg", x, -1, static_cast<Wide<T>>(-0.0));
}

template <Numeric T, Device D>
Tensor<T, D> operator+(const Tensor<T, D>& a, const Tensor<T, D>& b) {
  return record("add", detail::map<T>("add", detail::Sum{}, a, b), inputs(a, b),
                differentiable([](const auto& dy, auto da, auto db) {
                  if (da) da += detail::sum_to(dy, da.shape());
                  if (db) db += detail::sum_to(dy, db.shape());
                }));
}

template <Numeric T, Device D>
Tensor<T, D> operator-(const Tensor<T, D>& a, const Tensor<T, D>& b) {
  return record("sub", detail::map<T>("sub", detail::Difference{}, a, b), inputs(a, b),
                differentiable([](const auto& dy, auto da, auto db) {
                  if (da) da += detail::sum_to(dy, da.shape());
                  if (db) db += -detail::sum_to(dy, db.shape());
                }));
}

template <Numeric T, Device D>
Tensor<T, D> operator*(const Tensor<T, D>& a, const Tensor<T, D>& b) {
  return record("mul", detail::map<T>("mul", detail::Product{}, a, b), inputs(a, b),
                differentiable([a = Saved(a), b = Saved(b)](const auto& dy, auto da, auto db) {
                  if (da) da += detail::sum_to(dy * *b, da.shape());
                  if (db) db += detail::sum_to(dy * *a, db.shape());
                }));
}

}  // namespace gradus
