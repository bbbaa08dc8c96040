#pragma once

// Calls the derivatives of an elementwise functor.

#include "gradus/kernels/real.hpp"

namespace gradus::detail {

template <class Op, class R>
concept HasDerivative = requires(const Op op, R x) { op.derivative(x); };

template <class Op, class R>
concept HasPartialDerivatives = requires(const Op op, R x) { op.left_derivative(x, x); };

/// Whether a functor has `is_flat`, which tells where its result does not depend on x.
template <class Op, class R>
concept HasFlatPart = requires(const Op op, R x) { op.is_flat(x); };

/// ∂/∂a if `kLeft`, or else ∂/∂b
template <bool kLeft, class Op, Real R>
GRADUS_HOST_DEVICE R partial_derivative_of(const Op& op, R a, R b) {
  return kLeft ? op.left_derivative(a, b) : op.right_derivative(a, b);
}

/// dy·derivative(x), but 0 on a flat part even if dy is infinite or NaN, as it is in sqrt(relu(x)).
template <class Op, Real R>
GRADUS_HOST_DEVICE R times_derivative(const Op& op, R dy, R x) {
  const R product = dy * opaque(R(op.derivative(x)));
  if constexpr (HasFlatPart<Op, R>) {
    return select(op.is_flat(x), R(0), product);
  } else {
    return product;
  }
}

}  // namespace gradus::detail
