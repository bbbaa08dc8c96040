#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

#include "gradus/core/types.hpp"

// The vocabulary of functors. Here it is defined for single numbers; a backend's vector type brings its own
// overloads, which argument-dependent lookup finds.
namespace gradus {

/// One number, or a pack of them that are processed together. Branch with `select`, never with `if`.
template <class R>
concept Real = std::is_arithmetic_v<R> || R::kIsPack;

template <std::floating_point A>
inline constexpr A kInfinity = std::numeric_limits<A>::infinity();

template <Scalar R>
GRADUS_HOST_DEVICE R select(bool condition, R if_true, R if_false) {
  return condition ? if_true : if_false;
}

using std::abs, std::ceil, std::cos, std::erf, std::erfc, std::exp, std::expm1, std::floor, std::log, std::log1p,
    std::pow, std::rint, std::sin, std::sqrt, std::tan, std::tanh;

template <Real R>
GRADUS_HOST_DEVICE auto is_nan(R x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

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

}  // namespace gradus
