#pragma once

// Exercise 12: DSMFN from its two equations, and a fair comparison with SwiGLU. x is [tokens, dim].

#include "exercises/course/tensors.hpp"

namespace gradus::course {

/// A matrix is used as matmul(x, matrix). With N branches of width w, branch i has the units [i·w, (i + 1)·w).
struct DsmfnWeights {
  Floats gate, up;                     ///< [dim, N·w]
  Floats down;                         ///< [N·w, dim]
  Floats mask;                         ///< [N, w], of real numbers
  Floats router_in, router_in_bias;    ///< [2, h] and [h]
  Floats router_out, router_out_bias;  ///< [h, N] and [N]
};

/// Equation 1, for all branches: [tokens, N, w].
Floats branches(const Floats& x, const DsmfnWeights& weights);

/// Equation 2: α, [tokens, N]. σ is √(mean((x − μ)²) + 1e-5), and f is two layers with a silu between them.
Floats branch_weights(const Floats& x, const DsmfnWeights& weights);

/// Each branch times N·α, side by side, through `down`: [tokens, dim].
Floats dsmfn(const Floats& x, const DsmfnWeights& weights);

struct Interval {
  double low, high;
};

/// Where the true mean of a − b lies: the differences' mean ± t standard errors. a[i] and b[i] share a seed.
Interval paired_interval(const std::vector<double>& a, const std::vector<double>& b, double t);

}  // namespace gradus::course
