#pragma once

// A thread works on four neighbouring numbers, which it moves with one wide load or store.

#include <cstdint>

#include "gradus/kernels/real.hpp"

namespace gradus::cuda {

struct QuadMask {
  bool lanes[4];

  friend GRADUS_HOST_DEVICE QuadMask operator&&(QuadMask a, QuadMask b) {
    return {
        {a.lanes[0] && b.lanes[0], a.lanes[1] && b.lanes[1], a.lanes[2] && b.lanes[2], a.lanes[3] && b.lanes[3]}};
  }
  friend GRADUS_HOST_DEVICE QuadMask operator||(QuadMask a, QuadMask b) { return !(!a && !b); }
  GRADUS_HOST_DEVICE QuadMask operator!() const { return {{!lanes[0], !lanes[1], !lanes[2], !lanes[3]}}; }
};

/// Four numbers, with the operators and functions of one.
template <Scalar A>
struct Quad {
  static constexpr bool kIsPack = true;
  A lanes[4];

  Quad() = default;
  GRADUS_HOST_DEVICE Quad(A a, A b, A c, A d) : lanes{a, b, c, d} {}
  template <Scalar Number>
  GRADUS_HOST_DEVICE Quad(Number number) : Quad(A(number), A(number), A(number), A(number)) {}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are operators and names
#define GRADUS_QUAD_ARITHMETIC(op)                                                        \
  friend GRADUS_HOST_DEVICE Quad operator op(Quad a, Quad b) {                            \
    return {a.lanes[0] op b.lanes[0], a.lanes[1] op b.lanes[1], a.lanes[2] op b.lanes[2], \
            a.lanes[3] op b.lanes[3]};                                                    \
  }                                                                                       \
  GRADUS_HOST_DEVICE Quad& operator op##=(Quad other) { return *this = *this op other; }
#define GRADUS_QUAD_COMPARISON(op)                                                                                 \
  friend GRADUS_HOST_DEVICE QuadMask operator op(Quad a, Quad b) {                                                 \
    return {                                                                                                       \
        {a.lanes[0] op b.lanes[0], a.lanes[1] op b.lanes[1], a.lanes[2] op b.lanes[2], a.lanes[3] op b.lanes[3]}}; \
  }
#define GRADUS_QUAD_FUNCTION(name)                                                                       \
  friend GRADUS_HOST_DEVICE Quad name(Quad x) {                                                          \
    return {std::name(x.lanes[0]), std::name(x.lanes[1]), std::name(x.lanes[2]), std::name(x.lanes[3])}; \
  }

  GRADUS_QUAD_ARITHMETIC(+)
  GRADUS_QUAD_ARITHMETIC(-)
  GRADUS_QUAD_ARITHMETIC(*)
  GRADUS_QUAD_ARITHMETIC(/)
  GRADUS_QUAD_COMPARISON(<)
  GRADUS_QUAD_COMPARISON(<=)
  GRADUS_QUAD_COMPARISON(>)
  GRADUS_QUAD_COMPARISON(>=)
  GRADUS_QUAD_COMPARISON(==)
  GRADUS_QUAD_COMPARISON(!=)
  GRADUS_QUAD_FUNCTION(abs)
  GRADUS_QUAD_FUNCTION(ceil)
  GRADUS_QUAD_FUNCTION(cos)
  GRADUS_QUAD_FUNCTION(erf)
  GRADUS_QUAD_FUNCTION(erfc)
  GRADUS_QUAD_FUNCTION(exp)
  GRADUS_QUAD_FUNCTION(expm1)
  GRADUS_QUAD_FUNCTION(floor)
  GRADUS_QUAD_FUNCTION(log)
  GRADUS_QUAD_FUNCTION(log1p)
  GRADUS_QUAD_FUNCTION(rint)
  GRADUS_QUAD_FUNCTION(sin)
  GRADUS_QUAD_FUNCTION(sqrt)
  GRADUS_QUAD_FUNCTION(tan)
  GRADUS_QUAD_FUNCTION(tanh)

#undef GRADUS_QUAD_ARITHMETIC
#undef GRADUS_QUAD_COMPARISON
#undef GRADUS_QUAD_FUNCTION
  // NOLINTEND(bugprone-macro-parentheses)

  GRADUS_HOST_DEVICE Quad operator-() const { return {-lanes[0], -lanes[1], -lanes[2], -lanes[3]}; }

  friend GRADUS_HOST_DEVICE Quad pow(Quad x, Quad y) {
    for (int lane = 0; lane < 4; ++lane) x.lanes[lane] = std::pow(x.lanes[lane], y.lanes[lane]);
    return x;
  }

  friend GRADUS_HOST_DEVICE Quad select(QuadMask condition, Quad if_true, Quad if_false) {
    for (int lane = 0; lane < 4; ++lane)
      if_true.lanes[lane] = condition.lanes[lane] ? if_true.lanes[lane] : if_false.lanes[lane];
    return if_true;
  }
};

namespace detail {

template <Element T>
struct alignas(4 * sizeof(T)) StoredQuad {
  T values[4];

  GRADUS_HOST_DEVICE static bool lies_at(const T* first, Index stride, int count) {
    return count == 4 && stride == 1 && reinterpret_cast<std::uintptr_t>(first) % sizeof(StoredQuad) == 0;
  }
};

/// `count` numbers that lie `stride` apart, and then zeros.
template <Scalar A, Element T>
GRADUS_HOST_DEVICE Quad<A> load_quad(const T* source, Index stride, int count) {
  StoredQuad<T> stored{};
  if (StoredQuad<T>::lies_at(source, stride, count)) {
    stored = *reinterpret_cast<const StoredQuad<T>*>(source);
  } else {
    for (int lane = 0; lane < 4; ++lane) stored.values[lane] = lane < count ? source[lane * stride] : T{};
  }
  return {A(stored.values[0]), A(stored.values[1]), A(stored.values[2]), A(stored.values[3])};
}

template <Scalar A, Element T>
GRADUS_HOST_DEVICE void store_quad(T* target, Index stride, int count, Quad<A> quad) {
  const StoredQuad<T> stored{{T(quad.lanes[0]), T(quad.lanes[1]), T(quad.lanes[2]), T(quad.lanes[3])}};
  if (StoredQuad<T>::lies_at(target, stride, count)) {
    *reinterpret_cast<StoredQuad<T>*>(target) = stored;
    return;
  }
  for (int lane = 0; lane < 4; ++lane) {
    if (lane < count) target[lane * stride] = stored.values[lane];
  }
}

}  // namespace detail

}  // namespace gradus::cuda
