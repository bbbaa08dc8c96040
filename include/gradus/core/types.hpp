#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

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

}  // namespace gradus

template <>
struct fmt::formatter<gradus::bf16> : fmt::formatter<float> {
  template <class Context>
  auto format(gradus::bf16 value, Context& context) const {
    return fmt::formatter<float>::format(value, context);
  }
};
