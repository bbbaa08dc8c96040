#pragma once

// The Newton-Schulz iteration that orthogonalises Muon's updates.

#include "gradus/ops/matmul.hpp"

namespace gradus::detail {

/// alpha·a·b + beta·addend, for batches [count, rows, columns] with a contiguous addend.
template <Floating X, Device D>
Tensor<X, D> baddbmm(double alpha, const Tensor<X, D>& a, const Tensor<X, D>& b, double beta = 0,
                     const Tensor<X, D>& addend = {}) {
  const Index m = a.size(1), n = b.size(2);
  auto c = Tensor<X, D>::empty({a.size(0), m, n});
  D::gemm(Gemm<X, X>{m,
                     n,
                     a.size(2),
                     as_matrix(a),
                     as_matrix(b),
                     {c.mutable_data(), n, 1, m * n},
                     a.size(0),
                     static_cast<Wide<X>>(alpha),
                     static_cast<Wide<X>>(beta),
                     data_or_null(addend)});
  return c;
}

/// Moves each matrix's singular values, which must be at most 1, towards 1 and keeps its singular vectors. Each
/// step applies s → a·s + b·s³ + c·s⁵, which grows small values quickly and ends within about 0.3 of 1.
template <Floating X, Device D>
Tensor<X, D> newton_schulz(Tensor<X, D> x, Index steps) {
  constexpr double kA = 3.4445, kB = -4.7750, kC = 2.0315;
  const bool is_wide = x.size(1) <= x.size(2);  // The Gram matrix is taken on the shorter side.
  for (Index step = 0; step < steps; ++step) {
    const auto gram = is_wide ? baddbmm(1, x, x.transpose()) : baddbmm(1, x.transpose(), x);
    const auto polynomial = baddbmm(kC, gram, gram, kB, gram);
    x = is_wide ? baddbmm(1, polynomial, x, kA, x) : baddbmm(1, x, polynomial, kA, x);
  }
  return x;
}

}  // namespace gradus::detail
