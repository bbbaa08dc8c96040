#pragma once

// IEEE half precision, which other programs store.

#include <Eigen/Core>
#include <cstdint>

namespace gradus::detail {

inline float half_to_float(std::uint16_t bits) {
  return static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(bits));
}

/// To the nearest, with ties to even.
inline std::uint16_t float_to_half(float value) {
  return Eigen::numext::bit_cast<std::uint16_t>(Eigen::half(value));
}

}  // namespace gradus::detail
