#pragma once

// Activations, shared by their plain ops and by the gated kernels.

#include "gradus/kernels/real.hpp"

namespace gradus {

/// relu(x) = max(x, 0)
struct Relu {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return select(x < R(0), R(0), x);
  }

  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return indicator<R>(!is_flat(x));
  }

  template <Real R>
  GRADUS_HOST_DEVICE static auto is_flat(R x) {
    return x <= R(0);
  }
};

/// relu²(x) = max(x, 0)²
struct ReluSquared {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return select(x < R(0), R(0), x * x);
  }

  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return R(2) * Relu::value(x);
  }

  template <Real R>
  GRADUS_HOST_DEVICE static auto is_flat(R x) {
    return x <= R(0);
  }
};

/// silu(x) = x·σ(x)
struct Silu {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return x * sigmoid(x);
  }

  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    const R s = sigmoid(x);
    return s * (R(1) + x * (R(1) - s));
  }
};

/// gelu(x) = x·Φ(x), with Φ the normal distribution function.
struct Gelu {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return x * cumulative(x);
  }

  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return cumulative(x) + x * exp(R(-0.5) * x * x) * R(0.3989422804014327);
  }

 private:
  template <Real R>
  GRADUS_HOST_DEVICE static R cumulative(R x) {
    return R(0.5) * erfc(x * R(-0.7071067811865476));  // 1 + erf would cancel for negative x.
  }
};

/// GPT-2's GELU: x/2·(1 + tanh(u)) = x·σ(2u), with u = √(2/π)·(x + 0.044715·x³).
struct GeluTanh {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return x * gate(x);
  }

  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    const R s = gate(x);
    const R bump = x * s * (R(1) - s);  // It is 0 long before x² overflows, so it is multiplied in first.
    return s + bump * R(kLinear) + detail::opaque(bump * x) * x * R(3 * kCubic);
  }

 private:
  static constexpr double kLinear = 2 * 0.7978845608028654;
  static constexpr double kCubic = kLinear * 0.044715;

  template <Real R>
  GRADUS_HOST_DEVICE static R gate(R x) {
    return sigmoid(x * (R(kLinear) + R(kCubic) * x * x));
  }
};

}  // namespace gradus
