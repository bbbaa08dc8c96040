#pragma once

// The 16-bit floats that other programs store.

#include <bit>
#include <cmath>
#include <cstdint>

namespace gradus::detail {

/// IEEE half precision: a sign, 5 bits of exponent and 10 of fraction.
inline float half_to_float(std::uint16_t half) {
  const std::uint32_t magnitude = half & 0x7FFFU;
  float value = std::bit_cast<float>(magnitude << 13) * 0x1p112F;
  if (magnitude < 0x0400U) value = static_cast<float>(magnitude) * 0x1p-24F;
  if (magnitude >= 0x7C00U) value = std::bit_cast<float>(magnitude << 13 | 0x7F800000U);
  return half == magnitude ? value : -value;
}

/// To the nearest, with ties to even. From 65,520 on it is infinite.
inline std::uint16_t float_to_half(float value) {
  const float size = std::abs(value);
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(size), rebased = bits - (112U << 23);
  std::uint32_t half = (rebased + 0x0FFFU + (rebased >> 13 & 1U)) >> 13;
  if (size < 0x1p-14F) half = static_cast<std::uint32_t>(std::lrint(size * 0x1p24F));
  if (size >= 65520) half = 0x7C00U;
  if (bits > 0x7F800000U) half = 0x7E00U;
  return static_cast<std::uint16_t>(half | (std::signbit(value) ? 0x8000U : 0));
}

}  // namespace gradus::detail
