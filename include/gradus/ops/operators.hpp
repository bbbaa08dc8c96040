#pragma once

// The other operators: with numbers and masks, division, pow, maximum and minimum, and `+=` and its kin.

#include "gradus/ops/arithmetic.hpp"
#include "gradus/ops/cast.hpp"
#include "gradus/ops/support/elementwise.hpp"
#include "gradus/ops/support/mismatch.hpp"

namespace gradus {
namespace detail {

struct Divide {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R a, R b) {
    return a / b;
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R left_derivative(R /*a*/, R b) {
    return R(1) / b;
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R right_derivative(R a, R b) {
    return -(a / b) / b;
  }
};

/// Where a or b is 0, the derivatives take their limits and not 0·∞.
struct Power {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R a, R b) {
    return pow(flushed(a), flushed(b));
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R left_derivative(R a, R b) {
    return select(b == R(0), R(0), b * value(a, b - R(1)));
  }
  template <Real R>
  GRADUS_HOST_DEVICE static auto left_is_flat(R /*a*/, R b) {
    return b == R(0);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R right_derivative(R a, R b) {
    return select(a == R(0) && b >= R(0), R(0), value(a, b) * log(flushed(a)));
  }
};

/// A tie shares the gradient, and a NaN sends it to both sides.
template <bool kLarger>
struct Extreme {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R a, R b) {
    return kLarger ? maximum(a, b) : minimum(a, b);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static auto left_is_flat(R a, R b) {
    return kLarger ? a < b : a > b;
  }
  template <Real R>
  GRADUS_HOST_DEVICE static auto right_is_flat(R a, R b) {
    return left_is_flat(b, a);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R left_derivative(R a, R b) {
    return select(a == b, R(0.5), indicator<R>(!left_is_flat(a, b)));
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R right_derivative(R a, R b) {
    return left_derivative(b, a);
  }
};

}  // namespace detail

/// A mask counts as 0 and 1, as in `grad * (x > 0)`.
template <Numeric T, Device D>
Tensor<T, D> operator*(const Tensor<T, D>& x, const Tensor<bool, D>& mask) {
  return x * cast<T>(mask);
}

template <Numeric T, Device D>
Tensor<T, D> operator*(const Tensor<bool, D>& mask, const Tensor<T, D>& x) {
  return cast<T>(mask) * x;
}

template <Numeric T, Device D>
Tensor<T, D> operator+(const Tensor<T, D>& x, detail::ScalarFor<T> auto number) {
  return detail::affine("add", x, 1, static_cast<Wide<T>>(number));
}

template <Numeric T, Device D>
Tensor<T, D> operator+(detail::ScalarFor<T> auto number, const Tensor<T, D>& x) {
  return x + number;
}

template <Numeric T, Device D>
Tensor<T, D> operator-(const Tensor<T, D>& x, detail::ScalarFor<T> auto number) {
  return detail::affine("sub", x, 1, -static_cast<Wide<T>>(number));
}

template <Numeric T, Device D>
Tensor<T, D> operator-(detail::ScalarFor<T> auto number, const Tensor<T, D>& x) {
  return detail::affine("sub", x, -1, static_cast<Wide<T>>(number));
}

template <Numeric T, Device D>
Tensor<T, D> operator*(const Tensor<T, D>& x, detail::ScalarFor<T> auto number) {
  return detail::affine("mul", x, static_cast<Wide<T>>(number),
                        static_cast<Wide<T>>(-0.0));  // Adding -0 keeps every sign.
}

template <Numeric T, Device D>
Tensor<T, D> operator*(detail::ScalarFor<T> auto number, const Tensor<T, D>& x) {
  return x * number;
}

/// Operands of which the tensors hold floating-point numbers.
template <class A, class B>
concept FloatingOperands = Operands<A, B> && Floating<typename std::conditional_t<AnyTensor<A>, A, B>::value_type>;

template <class A, class B>
requires FloatingOperands<A, B> auto operator/(const A& a, const B& b) {
  return binary<detail::Divide>("div", a, b);
}

template <class A, class B>
requires FloatingOperands<A, B> auto pow(const A& base, const B& exponent) {
  return binary<detail::Power>("pow", base, exponent);
}

template <class A, class B>
requires Operands<A, B> auto maximum(const A& a, const B& b) {
  return binary<detail::Extreme<true>>("maximum", a, b);
}

template <class A, class B>
requires Operands<A, B> auto minimum(const A& a, const B& b) {
  return binary<detail::Extreme<false>>("minimum", a, b);
}

// In place, unless a gradient has to flow; see autograd/assignment.hpp.
template <class X, class Y>
requires AnyTensor<std::remove_cvref_t<X>> void operator+=(X&& x, const Y& y) {
  detail::assign("+=", std::forward<X>(x), x + y);
}

template <class X, class Y>
requires AnyTensor<std::remove_cvref_t<X>> void operator-=(X&& x, const Y& y) {
  detail::assign("-=", std::forward<X>(x), x - y);
}

template <class X, class Y>
requires AnyTensor<std::remove_cvref_t<X>> void operator*=(X&& x, const Y& y) {
  detail::assign("*=", std::forward<X>(x), x * y);
}

template <class X, class Y>
requires AnyTensor<std::remove_cvref_t<X>> void operator/=(X&& x, const Y& y) {
  detail::assign("/=", std::forward<X>(x), x / y);
}

}  // namespace gradus
