#pragma once

// The 16-bit floating-point type bfloat16.

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "gradus/core/config.hpp"

namespace gradus {

/// The upper half of a float: its range, with 8 significant bits. It only stores; arithmetic widens to float.
struct bf16 {
  std::uint16_t bits;

  bf16() = default;
  bf16(const bf16&) = default;
  bf16& operator=(const bf16&) & = default;  // So that `x.at({0}) = 1` does not compile, as with a float.

  /// Rounds to nearest, ties to even.
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  GRADUS_HOST_DEVICE bf16(Number number) {
    const auto value = static_cast<float>(number);
    std::uint32_t wide = 0;
    memcpy(&wide, &value, sizeof wide);
    const bool is_nan = (wide & 0x7FFFFFFFU) > 0x7F800000U;  // Rounding could carry a NaN into infinity.
    bits = static_cast<std::uint16_t>(is_nan ? 0x7FC0U : (wide + 0x7FFFU + ((wide >> 16) & 1U)) >> 16);
  }

  GRADUS_HOST_DEVICE operator float() const {
    const std::uint32_t wide = std::uint32_t{bits} << 16;
    float value = 0;
    memcpy(&value, &wide, sizeof value);
    return value;
  }
};

}  // namespace gradus
