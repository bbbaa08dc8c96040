#pragma once

// The maths functions that functors may call. Here they are defined for single numbers; a backend's vector type
// brings its own overloads, which argument-dependent lookup finds.

#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "gradus/core/types.hpp"

// The compiler may regroup arithmetic, and assume that every number is finite.
#if (defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__) && !defined(__CUDA_ARCH__)
#define GRADUS_FAST_MATH
#endif

namespace gradus {

/// One number, or a pack of them that are processed together. Branch with `select`, never with `if`.
template <class R>
concept Real = std::is_arithmetic_v<R> || R::kIsPack;

template <std::floating_point A>
inline constexpr A kInfinity = std::numeric_limits<A>::infinity();

namespace detail {

template <std::floating_point A>
inline constexpr A kLargest = std::numeric_limits<A>::max();

/// x, but -ffast-math cannot regroup the arithmetic before it with the arithmetic after it.
template <Real R>
GRADUS_HOST_DEVICE R opaque(R x) {
#ifdef GRADUS_FAST_MATH
  if constexpr (std::floating_point<R>) asm("" : "+m"(x));  // A pack is always opaque.
#endif
  return x;
}

/// The bits of |x|. Their order is that of the numbers, with the NaNs above infinity.
template <std::floating_point A>
GRADUS_HOST_DEVICE auto magnitude_bits(A x) {
  std::conditional_t<sizeof(A) == 4, std::uint32_t, std::uint64_t> bits = 0;
  x = opaque(x);
  memcpy(&bits, &x, sizeof bits);
  return bits << 1;
}

}  // namespace detail

template <Scalar R>
GRADUS_HOST_DEVICE R select(bool condition, R if_true, R if_false) {
  return condition ? if_true : if_false;
}

using std::abs, std::ceil, std::cos, std::erf, std::erfc, std::exp, std::expm1, std::floor, std::fmod, std::log,
    std::log1p, std::pow, std::rint, std::sin, std::sqrt, std::tan, std::tanh;

template <Real R>
GRADUS_HOST_DEVICE auto is_nan(R x) {
#ifdef GRADUS_FAST_MATH
  if constexpr (std::floating_point<R>) {
    return detail::magnitude_bits(x) > detail::magnitude_bits(kInfinity<R>);
  } else {
    return x != x * R(1);
  }
#else
  return x != x;  // NOLINT(misc-redundant-expression)
#endif
}

namespace detail {

/// Neither infinite nor NaN. -ffast-math would take a comparison with infinity for granted.
template <Real R>
GRADUS_HOST_DEVICE auto is_finite(R x) {
  if constexpr (std::floating_point<R>) {
    return magnitude_bits(x) < magnitude_bits(kInfinity<R>);
  } else {
    return abs(x) < R(kInfinity<double>);
  }
}

}  // namespace detail

/// The larger; NaN if either is.
template <Real R>
GRADUS_HOST_DEVICE R maximum(R a, R b) {
  return select(a > b || is_nan(a), a, b);
}

template <Real R>
GRADUS_HOST_DEVICE R minimum(R a, R b) {
  return select(a < b || is_nan(a), a, b);
}

/// σ(x) = 1 / (1 + e^-x)
template <Real R>
GRADUS_HOST_DEVICE R sigmoid(R x) {
  return R(1) / (R(1) + exp(-x));
}

/// 1 where the condition holds, otherwise 0.
template <Real R, class Condition>
GRADUS_HOST_DEVICE R indicator(Condition condition) {
  return select(condition, R(1), R(0));
}

namespace detail {

/// 0 for a denormal x while the device flushes those. The C library's log and pow would then misread it.
template <Real R>
GRADUS_HOST_DEVICE R flushed(R x) {
  return select(x == R(0), opaque(x) * opaque(R(0)), x);
}

}  // namespace detail
}  // namespace gradus
