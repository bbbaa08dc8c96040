#pragma once

// The kernels of softmax, log-softmax and log-sum-exp along a row.

#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// Σ e^x = e^shift·sum. The two parts stay apart because adding ln(sum) to a large shift would round it away.
template <std::floating_point A>
struct ExpSum {
  A shift, sum;
};

template <Floating T>
GRADUS_HOST_DEVICE Wide<T> softmax_shift(Team auto team, const T* x, Index width) {
  const auto top = team.max(width, [&](auto at) { return at.load(x); });
  if (is_finite(top)) return top;
  return top > 0 ? kLargest<Wide<T>> : 0;  // ∞ - ∞ would be NaN.
}

template <Floating T>
GRADUS_HOST_DEVICE ExpSum<Wide<T>> exp_sum(Team auto team, const T* x, Index width) {
  if constexpr (TeamOfThreads<decltype(team)>) {
    return team.exp_sum(x, width);  // Reading x twice would cost a GPU more than a few more exponentials.
  } else {
    const auto shift = softmax_shift(team, x, width);
    return {shift, team.sum(width, [&](auto at) { return exp(at.load(x) - shift); })};
  }
}

/// ln Σ e^x = shift + rest, from which a probability is rebuilt as e^((x - shift) - rest).
template <std::floating_point A>
struct LogSum {
  A shift, rest;

  /// Added to a large `top`, ln(sum) would be rounded away, so there it stays apart. An empty sum gets an
  /// infinite shift, which makes all probabilities 0.
  GRADUS_HOST_DEVICE static LogSum of(A top, A sum, A log_of_sum) {
    if (sum == 0) return {kInfinity<A>, 0};
    return abs(top) < 64 ? LogSum{top + log_of_sum, 0} : LogSum{top, log_of_sum};
  }
};

/// y = e^x / Σ e^x, or its logarithm.
template <Floating T, bool kLog>
struct Softmax {
  using Stored = T;
  const T* x;
  T* y;
  Index width;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const T* in = x + row * width;
    const auto total = exp_sum(team, in, width);
    const Wide<T> normaliser = kLog ? log(total.sum) : 1 / total.sum;
    team.each(width, [&](auto at) {
      const auto shifted = opaque(at.load(in) - total.shift);
      at.store(y + row * width, kLog ? shifted - normaliser : exp(shifted) * normaliser);
    });
  }
};

/// dx = y·(dy - Σ dy·y), or for the logarithm dx = dy - e^y·Σ dy.
template <Floating T, bool kLog>
struct SoftmaxBackward {
  using Stored = T;
  const T* y;
  const T* dy;
  Destination<T> dx;
  Index width;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const T *out = y + row * width, *dy_row = dy + row * width;
    const auto total =
        team.sum(width, [&](auto at) { return kLog ? at.load(dy_row) : at.load(dy_row) * at.load(out); });
    team.each(width, [&](auto at) {
      dx.write(at, row * width,
               kLog ? at.load(dy_row) - exp(at.load(out)) * total : at.load(out) * (at.load(dy_row) - total));
    });
  }
};

template <Floating T>
struct LogSumExp {
  using Stored = T;
  const T* x;
  T* y;
  Index width;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const auto total = exp_sum(team, x + row * width, width);
    if (team.is_first()) y[row] = total.shift + log(total.sum);
  }
};

}  // namespace gradus::detail
