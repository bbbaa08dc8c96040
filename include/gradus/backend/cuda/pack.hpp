#pragma once

// The neighbouring numbers that one GPU thread works on together, with the arithmetic of a single number.

#include "gradus/backend/cuda/intrinsics.hpp"
#include "gradus/kernels/real.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types, operators and names
/// Returns a `Result` whose every lane is `expression`, which may use `i`.
#define GRADUS_RETURN_LANES(Result, expression)                  \
  Result result;                                                 \
  GRADUS_UNROLL                                                  \
  for (int i = 0; i < kLanes; ++i) result.lanes[i] = expression; \
  return result;

namespace gradus::cuda {

template <int kLanes>
struct PackMask {
  bool lanes[kLanes];

  friend GRADUS_HOST_DEVICE PackMask operator&&(PackMask a, PackMask b) {
    GRADUS_RETURN_LANES(PackMask, a.lanes[i] && b.lanes[i])
  }
  friend GRADUS_HOST_DEVICE PackMask operator||(PackMask a, PackMask b) { return !(!a && !b); }
  GRADUS_HOST_DEVICE PackMask operator!() const { GRADUS_RETURN_LANES(PackMask, !lanes[i]) }
};

/// Usually as many numbers as 16 bytes of a tensor hold.
template <Scalar A, int kLanes>
struct Pack {
  static constexpr bool kIsPack = true;
  A lanes[kLanes];

  Pack() = default;
  template <Scalar Number>
  GRADUS_HOST_DEVICE Pack(Number number) {
    for (int i = 0; i < kLanes; ++i) lanes[i] = A(number);
  }

#define GRADUS_PACK_ARITHMETIC(op)                                                                  \
  friend GRADUS_HOST_DEVICE Pack operator op(                                                       \
      Pack a, Pack b){GRADUS_RETURN_LANES(Pack, a.lanes[i] op b.lanes[i])} GRADUS_HOST_DEVICE Pack& \
  operator op##=(Pack other) {                                                                      \
    return *this = *this op other;                                                                  \
  }
#define GRADUS_PACK_COMPARISON(op)                                         \
  friend GRADUS_HOST_DEVICE PackMask<kLanes> operator op(Pack a, Pack b) { \
    GRADUS_RETURN_LANES(PackMask<kLanes>, a.lanes[i] op b.lanes[i])        \
  }
#define GRADUS_PACK_FUNCTION(name) \
  friend GRADUS_HOST_DEVICE Pack name(Pack x) { GRADUS_RETURN_LANES(Pack, std::name(x.lanes[i])) }

  GRADUS_PACK_ARITHMETIC(+)
  GRADUS_PACK_ARITHMETIC(-)
  GRADUS_PACK_ARITHMETIC(*)
  GRADUS_PACK_ARITHMETIC(/)
  GRADUS_PACK_COMPARISON(<)
  GRADUS_PACK_COMPARISON(<=)
  GRADUS_PACK_COMPARISON(>)
  GRADUS_PACK_COMPARISON(>=)
  GRADUS_PACK_COMPARISON(==)
  GRADUS_PACK_COMPARISON(!=)
  GRADUS_PACK_FUNCTION(abs)
  GRADUS_PACK_FUNCTION(ceil)
  GRADUS_PACK_FUNCTION(cos)
  GRADUS_PACK_FUNCTION(erf)
  GRADUS_PACK_FUNCTION(erfc)
  GRADUS_PACK_FUNCTION(exp)
  GRADUS_PACK_FUNCTION(expm1)
  GRADUS_PACK_FUNCTION(floor)
  GRADUS_PACK_FUNCTION(log)
  GRADUS_PACK_FUNCTION(log1p)
  GRADUS_PACK_FUNCTION(rint)
  GRADUS_PACK_FUNCTION(sin)
  GRADUS_PACK_FUNCTION(sqrt)
  GRADUS_PACK_FUNCTION(tan)
  GRADUS_PACK_FUNCTION(tanh)

#undef GRADUS_PACK_ARITHMETIC
#undef GRADUS_PACK_COMPARISON
#undef GRADUS_PACK_FUNCTION

  GRADUS_HOST_DEVICE Pack operator-() const { GRADUS_RETURN_LANES(Pack, -lanes[i]) }

  friend GRADUS_HOST_DEVICE Pack pow(Pack x, Pack y) { GRADUS_RETURN_LANES(Pack, std::pow(x.lanes[i], y.lanes[i])) }
  friend GRADUS_HOST_DEVICE Pack fmod(Pack x, Pack y) {
    GRADUS_RETURN_LANES(Pack, std::fmod(x.lanes[i], y.lanes[i]))
  }

  friend GRADUS_HOST_DEVICE Pack select(PackMask<kLanes> condition, Pack if_true, Pack if_false) {
    GRADUS_RETURN_LANES(Pack, condition.lanes[i] ? if_true.lanes[i] : if_false.lanes[i])
  }
};

}  // namespace gradus::cuda

#undef GRADUS_RETURN_LANES
// NOLINTEND(bugprone-macro-parentheses)
