#pragma once

// The element types of a tensor, as concepts, and the type that each one is computed in.

#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "gradus/core/bf16.hpp"
#include "gradus/core/error.hpp"

namespace gradus {

/// An element type that can carry a gradient.
template <class T>
concept Floating = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, bf16>;

/// An element type with arithmetic.
template <class T>
concept Numeric = Floating<T> || std::same_as<T, std::int32_t> || std::same_as<T, Index>;

/// What a tensor can hold.
template <class T>
concept Element = Numeric<T> || std::same_as<T, bool>;

/// A plain number beside a tensor, as in `x - 1`.
template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::same_as<T, bf16>;

/// The type in which T is computed and summed, and in which a layer of T keeps its parameters.
template <Element T>
using Wide = std::conditional_t<std::same_as<T, bf16>, float, std::conditional_t<Floating<T>, T, Index>>;

template <Element T>
constexpr const char* type_name() {
  if (std::same_as<T, float>) return "f32";
  if (std::same_as<T, double>) return "f64";
  if (std::same_as<T, bf16>) return "bf16";
  if (std::same_as<T, bool>) return "bool";
  return sizeof(T) == 4 ? "i32" : "i64";
}

namespace detail {

/// False for a number that an integer type would wrap around, and for NaN there.
template <Element T, Scalar Number>
bool can_hold([[maybe_unused]] Number value) {
  if constexpr (Floating<T> || std::same_as<T, bool>) {
    return true;
  } else if constexpr (std::integral<Number>) {
    return std::in_range<T>(+value);
  } else {
    constexpr auto kLowest = static_cast<double>(std::numeric_limits<T>::min());
    return value >= kLowest && value < -kLowest;
  }
}

}  // namespace detail
}  // namespace gradus

template <>
struct fmt::formatter<gradus::bf16> : fmt::formatter<float> {
  template <class Context>
  auto format(gradus::bf16 value, Context& context) const {
    return fmt::formatter<float>::format(value, context);
  }
};
