#pragma once

// Reads the 16-bit floats that other programs store.

#include <bit>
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

}  // namespace gradus::detail
