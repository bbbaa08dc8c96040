#pragma once

// Pack: a SIMD vector of floats with the operators and math functions of a float.

#include <cmath>

#include "gradus/backend/cpu/simd.hpp"
#include "gradus/kernels/real.hpp"

namespace gradus::cpu {
GRADUS_BEGIN_INTRINSICS

// The overloads below would otherwise hide those for one number, and a double would silently become a Pack.
using gradus::abs, gradus::ceil, gradus::cos, gradus::erf, gradus::erfc, gradus::exp, gradus::expm1, gradus::floor,
    gradus::fmod, gradus::log, gradus::log1p, gradus::pow, gradus::rint, gradus::select, gradus::sin, gradus::sqrt,
    gradus::tan, gradus::tanh;

/// The outcome of comparing two packs, lane by lane.
struct PackMask {
  detail::Packet bits;

  friend PackMask operator&&(PackMask a, PackMask b) { return {Eigen::internal::pand(a.bits, b.bits)}; }
  friend PackMask operator||(PackMask a, PackMask b) { return {Eigen::internal::por(a.bits, b.bits)}; }
  PackMask operator!() const {
    return {detail::same_bits<detail::Packet>(~detail::same_bits<detail::Words>(bits))};
  }
};

/// As many floats as one vector register holds, with the operators and functions of one float.
struct Pack {
  static constexpr bool kIsPack = true;
  static constexpr int kSize = detail::kPacketSize;

  detail::Packet lanes;

  Pack() = default;
  Pack(detail::Packet packet) : lanes(detail::opaque_packet(packet)) {}
  template <Scalar Number>
  Pack(Number number) : lanes(Eigen::internal::pset1<detail::Packet>(static_cast<float>(number))) {}

  friend Pack operator+(Pack a, Pack b) { return Eigen::internal::padd(a.lanes, b.lanes); }
  friend Pack operator-(Pack a, Pack b) { return Eigen::internal::psub(a.lanes, b.lanes); }
  friend Pack operator*(Pack a, Pack b) { return Eigen::internal::pmul(a.lanes, b.lanes); }
  friend Pack operator/(Pack a, Pack b) { return detail::exact_quotient(a.lanes, b.lanes); }
  Pack operator-() const { return Eigen::internal::pxor(lanes, Pack(-0.0F).lanes); }
  Pack& operator+=(Pack other) { return *this = *this + other; }
  Pack& operator-=(Pack other) { return *this = *this - other; }
  Pack& operator*=(Pack other) { return *this = *this * other; }
  Pack& operator/=(Pack other) { return *this = *this / other; }

  friend PackMask operator<(Pack a, Pack b) { return {Eigen::internal::pcmp_lt(a.lanes, b.lanes)}; }
  friend PackMask operator<=(Pack a, Pack b) { return {Eigen::internal::pcmp_le(a.lanes, b.lanes)}; }
  friend PackMask operator>(Pack a, Pack b) { return b < a; }
  friend PackMask operator>=(Pack a, Pack b) { return b <= a; }
  friend PackMask operator==(Pack a, Pack b) { return {Eigen::internal::pcmp_eq(a.lanes, b.lanes)}; }
  friend PackMask operator!=(Pack a, Pack b) { return !(a == b); }
};

inline Pack select(PackMask condition, Pack if_true, Pack if_false) {
  return Eigen::internal::pselect(condition.bits, if_true.lanes, if_false.lanes);
}

/// a·b + c
inline Pack multiply_add(Pack a, Pack b, Pack c) { return Eigen::internal::pmadd(a.lanes, b.lanes, c.lanes); }

/// e^x = 2^n·e^r with |r| ≤ ln(2)/2. Softmax and the activations spend their time here, so it is shorter than
/// Eigen's: it gives 0 below 2^-125, and is otherwise within 2 units in the last place.
inline Pack exp(Pack x) {
  using detail::same_bits, detail::Words, detail::Packet;
  // The minimum keeps a NaN on every instruction set when the NaN is its first argument.
  const Pack capped = Eigen::internal::pmin(x.lanes, Pack(88.73F).lanes);
  // Adding 1.5·2^23 rounds to an integer and leaves it in the low bits, here with the exponent bias of 2^(n-1).
  const Pack shifter = 0x1.8p23F + 126;
  const Pack shifted = multiply_add(capped, 1.44269504F, shifter);
  const Pack n = shifted - shifter;
  const Pack r = multiply_add(n, 2.12194440e-4F, multiply_add(n, -0.693359375F, capped));  // ln 2 in two parts
  Pack twice = 2 * 0.00829031F;  // 2·e^r by a minimax polynomial
  twice = multiply_add(twice, r, 2 * 0.04189793F);
  twice = multiply_add(twice, r, 2 * 0.16667636F);
  twice = multiply_add(twice, r, 2 * 0.49999149F);
  twice = multiply_add(twice, r, 2 * 0.99999970F);
  twice = multiply_add(twice, r, 2.0F);
  const Pack result = twice * same_bits<Packet>(same_bits<Words>(shifted.lanes) << 23);
  return Eigen::internal::pandnot(result.lanes, (x < -86.6F).bits);
}

inline Pack abs(Pack x) { return Eigen::internal::pabs(x.lanes); }
inline Pack sqrt(Pack x) { return detail::exact_sqrt(x.lanes); }

namespace detail {

/// For functions that Eigen does not vectorise on this instruction set, or not accurately.
template <class Function, std::same_as<Pack>... Packs>
Pack lane_by_lane(Function function, Packs... packs) {
  Packet result{};
  for (int lane = 0; lane < Pack::kSize; ++lane) result[lane] = function(packs.lanes[lane]...);
  return result;
}

template <class>
struct FloatTraits : eigen::packet_traits<float> {};

// Eigen's functions count on the order of their sums.
#ifdef GRADUS_FAST_MATH
inline constexpr bool kUsesEigenMath = false;
#else
inline constexpr bool kUsesEigenMath = true;
#endif

}  // namespace detail

// These are templates so that a file pays to compile only those that it uses.
#define GRADUS_PACK_FUNCTION(name, eigen_has_it)                                         \
  template <std::same_as<Pack> P>                                                        \
  P name(P x) {                                                                          \
    if constexpr (detail::kUsesEigenMath && detail::FloatTraits<P>::eigen_has_it != 0) { \
      return Eigen::internal::p##name(x.lanes);                                          \
    } else {                                                                             \
      return detail::lane_by_lane([](float lane) { return std::name(lane); }, x);        \
    }                                                                                    \
  }
GRADUS_PACK_FUNCTION(log, HasLog)
GRADUS_PACK_FUNCTION(log1p, HasLog1p)
GRADUS_PACK_FUNCTION(sin, HasSin)
GRADUS_PACK_FUNCTION(cos, HasCos)
GRADUS_PACK_FUNCTION(tanh, HasTanh)
#undef GRADUS_PACK_FUNCTION

inline Pack floor(Pack x) { return Eigen::internal::pfloor(x.lanes); }
inline Pack ceil(Pack x) { return Eigen::internal::pceil(x.lanes); }
inline Pack rint(Pack x) { return Eigen::internal::print(x.lanes); }

GRADUS_END_INTRINSICS
}  // namespace gradus::cpu
