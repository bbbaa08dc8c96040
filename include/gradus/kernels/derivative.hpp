#pragma once

// Calls the derivatives of an elementwise functor, which may be named `derivative` or `slope`.

#include "gradus/kernels/real.hpp"

namespace gradus::detail {

struct AliasTag {};

/// Gives a built-in functor `slope` as a second name. The tag tells this one from a `slope` in a derived class.
template <class Op>
struct SlopeAlias {
  template <Real R>
  GRADUS_HOST_DEVICE static R slope(R x, AliasTag /*tag*/ = {}) {
    return Op::derivative(x);
  }
};

template <class Op, class R>
concept HasSlope =
    requires(const Op op, R x) { op.slope(x); } && !requires(const Op op, R x) { op.slope(x, AliasTag{}); };
template <class Op, class R>
concept HasDerivative = HasSlope<Op, R> || requires(const Op op, R x) { op.derivative(x); };

template <class Op, class R>
concept HasPartialSlopes = requires(const Op op, R x) { op.left_slope(x, x); };
template <class Op, class R>
concept HasPartialDerivatives = HasPartialSlopes<Op, R> || requires(const Op op, R x) { op.left_derivative(x, x); };

/// Whether a functor has `is_flat`, which tells where its result does not depend on x.
template <class Op, class R>
concept HasFlatPart = requires(const Op op, R x) { op.is_flat(x); };

template <class Op, Real R>
GRADUS_HOST_DEVICE R derivative_of(const Op& op, R x) {
  if constexpr (HasSlope<Op, R>) {
    return op.slope(x);
  } else {
    return op.derivative(x);
  }
}

/// ∂/∂a if `kLeft`, or else ∂/∂b
template <bool kLeft, class Op, Real R>
GRADUS_HOST_DEVICE R partial_derivative_of(const Op& op, R a, R b) {
  if constexpr (HasPartialSlopes<Op, R>) {
    return kLeft ? op.left_slope(a, b) : op.right_slope(a, b);
  } else {
    return kLeft ? op.left_derivative(a, b) : op.right_derivative(a, b);
  }
}

/// dy·derivative(x), but 0 on a flat part even if dy is infinite or NaN, as it is in sqrt(relu(x)).
template <class Op, Real R>
GRADUS_HOST_DEVICE R times_derivative(const Op& op, R dy, R x) {
  if constexpr (HasFlatPart<Op, R>) {
    return select(op.is_flat(x), R(0), dy * opaque(derivative_of(op, x)));
  } else {
    return dy * opaque(derivative_of(op, x));
  }
}

}  // namespace gradus::detail
