#pragma once

// The functions of a Pack that a GPT seldom needs. They are templates, so a file compiles only those that it uses.
// The polynomials are minimax fits of the relative error.

#include "gradus/backend/cpu/pack.hpp"

namespace gradus::cpu {
GRADUS_BEGIN_INTRINSICS

namespace detail {

/// By Horner's rule, from the highest power's coefficient down.
template <std::same_as<float>... Coefficients>
Pack polynomial(Pack x, Pack sum, Coefficients... lower) {
  ((sum = multiply_add(sum, x, lower)), ...);
  return sum;
}

inline bool in_all_lanes(PackMask condition) {
  std::uint64_t words[sizeof condition / 8], all = ~std::uint64_t{0};
  std::memcpy(words, &condition, sizeof condition);
  for (const std::uint64_t word : words) all &= word;
  return ~all == 0;
}

/// `magnitude`, which is not negative, with the sign of x.
inline Pack with_sign_of(Pack x, Pack magnitude) {
  return eigen::por(magnitude.lanes, eigen::pand(x.lanes, Pack(-0.0F).lanes));
}

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

/// e^(y·ln x) for a positive, normal x. The exponential magnifies errors, so its argument is kept in two floats.
inline Pack positive_power(Pack x, Pack y) {
  // x = 2^e·m with m in [√½, √2). The exponent's bits become a float as the low bits of 2^23.
  const Words shifted = same_bits<Words>(x.lanes) + (0x3F800000U - 0x3F3504F3U);
  const Pack e = Pack(same_bits<Packet>(shifted >> 23 | 0x4B000000U)) - (0x1p23F + 127);
  const Pack m = same_bits<Packet>((shifted & 0x007FFFFFU) + 0x3F3504F3U);
  // ln m = 2·(s + s³/3 + s⁵/5 + ...), where s = (m - 1) / (m + 1)
  const Pack sum = m + 1, inverse = 1 / sum, s = (m - 1) * inverse, square = s * s;
  const Pack s_rest = (multiply_add(-s, sum, m - 1) - s * (m - (sum - 1))) * inverse;
  const Pack tail =
      square * multiply_add(s, polynomial(square, 2.0F / 11, 2.0F / 9, 2.0F / 7, 0.4F, 2.0F / 3), 2 * s_rest);
  const Pack whole = e * 0.693145751953125F, rough = whole + 2 * s;  // The first 16 bits of ln 2
  const Pack rest = (whole - rough) + 2 * s + multiply_add(e, 1.42860682e-6F, 2 * s_rest) + tail;
  const Pack high = rough + rest, low = (rough - high) + rest, product = y * high, power = exp(product);
  return multiply_add(power, multiply_add(y, low, multiply_add(y, high, -product)), power);
}

}  // namespace detail

template <std::same_as<Pack> P>
P expm1(P x) {
  const P series = detail::polynomial(x, 2.7722806e-6F, 2.53548351e-5F, 1.98440248e-4F, 1.38854515e-3F,
                                      8.33331048e-3F, 0.041666735F, 0.166666672F, 0.5F);
  return select(abs(x) < 1, x * multiply_add(x, series, 1), exp(x) - 1);
}

template <std::same_as<Pack> P>
P tan(P x) {
  return sin(x) / cos(x);
}

/// erfc(a) = e^(-a²)·t·Q(t), where t = 2 / (2 + a). Beyond 11 it underflows.
template <std::same_as<Pack> P>
P erfc(P x) {
  const P a = select(abs(x) > 11, 11, abs(x)), t = 2 / (2 + a);
  const P scaled =
      t * detail::polynomial(t - 0.5F, 9.43626463e-3F, -0.0657314286F, 0.0467391349F, 0.0969361663F, -0.102947973F,
                             -0.171992049F, 0.145741925F, 0.558942318F, 0.687160969F, 0.510791361F);
  // The exponential magnifies the rounding of a², so that is put back. The square of 12 bits is exact.
  const P high = detail::same_bits<detail::Packet>(detail::same_bits<detail::Words>(a.lanes) & 0xFFFFF000U);
  const P square = detail::opaque_packet((a * a).lanes),
          rest = multiply_add(a - high, a + high, high * high - square);
  const P tail = exp(-square) * multiply_add(-rest, scaled, scaled);
  return select(x < 0, 2 - tail, tail);
}

template <std::same_as<Pack> P>
P erf(P x) {
  const P series = detail::polynomial(x * x, 7.85385855e-5F, -8.01019312e-4F, 5.18832775e-3F, -0.0268538129F,
                                      0.112835854F, -0.37612626F, 1.12837911F);
  return select(abs(x) < 1, x * series, detail::with_sign_of(x, 1 - erfc(abs(x))));
}

/// A lane takes the first way that suits it: products, the logarithm, or the C library.
template <std::same_as<Pack> P>
P pow(P x, P y) {
  P result = select(y == 1, x, select(y == 2, x * x, x * x * x));
  PackMask is_done = y == 1 || y == 2 || y == 3;
  if (detail::kHasFma && !detail::in_all_lanes(is_done)) {
    const P size = abs(x), power = detail::positive_power(size, y);
    result = select(is_done, result, select(x < 0 && rint(y * 0.5F) != y * 0.5F, -power, power));
    is_done =
        is_done || (size > 1e-37F && size < 1e37F && power > 1e-37F && power < 1e37F && (x > 0 || rint(y) == y));
  }
  if (detail::in_all_lanes(is_done)) return result;
  return select(is_done, result, detail::lane_by_lane([](float a, float b) { return std::pow(a, b); }, x, y));
}

/// It is exact. A fused multiply-add gives that while the quotient is small.
template <std::same_as<Pack> P>
P fmod(P x, P y) {
  const P a = abs(x), b = abs(y), quotient = floor(a / b), rest = multiply_add(-quotient, b, a);
  if (detail::kHasFma &&
      detail::in_all_lanes(quotient < 0x1p22F && b > 1e-30F && b < 1e37F && (a > 1e-30F || a == 0)))
    return detail::with_sign_of(x, abs(select(rest < 0, rest + b, rest)));  // The division may have rounded up.
  return detail::lane_by_lane([](float dividend, float divisor) { return std::fmod(dividend, divisor); }, x, y);
}

GRADUS_END_INTRINSICS
}  // namespace gradus::cpu
