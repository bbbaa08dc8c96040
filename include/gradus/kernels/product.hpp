#pragma once

// The product along each line, and its gradient. No partial product overflows or underflows, so the order of the
// factors changes only the rounding.

#include <cmath>

#include "gradus/core/layout.hpp"
#include "gradus/kernels/real.hpp"

namespace gradus::detail {

/// fraction·2^exponent, times the factors that cannot be divided out again, which are counted.
struct UnboundedProduct {
  double fraction = 1;
  Index exponent = 0, zeros = 0, infinities = 0, nans = 0;

  /// Multiplies by x if `power` is 1, and takes that factor out if it is -1.
  GRADUS_HOST_DEVICE void apply(double x, int power) {
    if (!is_moderate(x)) x = split_off(x, power);
    fraction = power > 0 ? fraction * x : fraction / x;
    if (!is_moderate(fraction)) fraction = split_off(fraction, 1);
  }

  GRADUS_HOST_DEVICE double value() const {
    if (nans > 0 || (zeros > 0 && infinities > 0)) return kInfinity<double> - opaque(kInfinity<double>);
    if (zeros > 0 || infinities > 0) return fraction * (zeros > 0 ? 0 : kInfinity<double>);
    return exponent == 0 ? fraction
                         : std::ldexp(fraction, static_cast<int>(smaller(larger(exponent, -4096), 4096)));
  }

 private:
  GRADUS_HOST_DEVICE static bool is_moderate(double x) { return std::abs(x) > 0x1p-400 && std::abs(x) < 0x1p400; }

  /// Counts x's power of two, or x itself, and returns the rest.
  GRADUS_HOST_DEVICE double split_off(double x, int power) {
    if (x == 0 || !is_finite(x)) {
      (is_nan(x) ? nans : (x == 0 ? zeros : infinities)) += power;
      return std::copysign(1.0, x);
    }
    int shift = 0;
    const double rest = std::frexp(x, &shift);
    exponent += Index{power} * shift;
    return rest;
  }
};

/// x is [lines, size]. With a null `dy` it writes the products, and otherwise dx = dy·(the other factors).
template <Numeric T>
struct LineProduct {
  const T *x, *dy;
  T* out;
  Index size;

  GRADUS_HOST_DEVICE void operator()(Index line) const {
    using A = Wide<T>;
    const T* const factors = x + line * size;
    if constexpr (Floating<T>) {
      UnboundedProduct all;
      for (Index i = 0; i < size; ++i) all.apply(static_cast<A>(factors[i]), 1);
      if (dy == nullptr) {
        out[line] = static_cast<T>(static_cast<A>(all.value()));
        return;
      }
      all.apply(static_cast<A>(dy[line]), 1);
      for (Index i = 0; i < size; ++i) {
        UnboundedProduct others = all;
        others.apply(static_cast<A>(factors[i]), -1);
        out[line * size + i] = static_cast<T>(static_cast<A>(others.value()));
      }
    } else {
      T all = 1;
      for (Index i = 0; i < size; ++i) all *= factors[i];
      out[line] = all;
    }
  }
};

}  // namespace gradus::detail
