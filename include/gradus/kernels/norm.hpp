#pragma once

// The kernels of LayerNorm and RMSNorm, and of the mean and deviation of rows.

#include "gradus/kernels/squares.hpp"
#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// A row's mean, and its deviation sqrt(biased variance + eps). Without centring, the mean is taken as 0.
template <std::floating_point A>
struct Moments {
  A mean, deviation;
};

/// x̂ = (x - mean) / deviation. Near the largest number x - mean would overflow and 1 / deviation would underflow,
/// so there all three are scaled down.
template <std::floating_point A>
struct Standardiser {
  A scale, mean, inverse;

  GRADUS_HOST_DEVICE explicit Standardiser(Moments<A> row)
      : scale(row.deviation > SquaresRange<A>::kUp ? SquaresRange<A>::kDown : 1),
        mean(opaque(row.mean * scale)),
        inverse(opaque(1 / opaque(row.deviation * scale))) {}

  template <Real R>
  GRADUS_HOST_DEVICE R centred(R x) const {
    return opaque(x * scale - mean);
  }
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x) const {
    return opaque(centred(x) * inverse);
  }
};

/// The slower path, for rows whose squares leave the range or whose mean dwarfs their deviation.
/// A second pass removes the mean's rounding, so a constant row centres to exact zeros.
template <bool kCentres, Floating T>
GRADUS_HOST_DEVICE Moments<Wide<T>> rescaled_moments(Team auto team, const T* x, Index width, Wide<T> eps) {
  using A = Wide<T>;
  const auto count = static_cast<A>(width);
  const A scale = Rescaling<A>{}(team.sum(width, [&](auto at) { return at.load(x) * at.load(x); }));
  A mean = 0;
  const auto centred = [&](auto at) { return opaque(opaque(at.load(x) * scale) - mean); };
  for (int pass = 0; kCentres && pass < 2 && is_finite(mean); ++pass) mean += team.sum(width, centred) / count;
  const A variance = team.sum(width, [&](auto at) { return centred(at) * centred(at); }) / count;
  return {mean / scale, std::hypot(opaque(sqrt(variance)) / scale, sqrt(eps))};
}

template <bool kCentres, Floating T>
GRADUS_HOST_DEVICE Moments<Wide<T>> moments(Team auto team, const T* x, Index width, Wide<T> eps) {
  const auto count = static_cast<Wide<T>>(width);
  const Wide<T> mean = kCentres ? team.sum(width, [&](auto at) { return at.load(x); }) / count : 0;
  const auto squares = team.sum(width, [&](auto at) { return (at.load(x) - mean) * (at.load(x) - mean); });
  const Wide<T> variance = squares / count + eps;
  const bool is_in_range = is_finite(variance) && Rescaling<Wide<T>>{}(variance) == 1;
  if (is_in_range && mean * mean <= 4096 * variance) return {mean, sqrt(variance)};
  return rescaled_moments<kCentres>(team, x, width, eps);
}

/// y = x̂·weight + bias, with x̂ = (x - mean) / deviation. LayerNorm centres and RMSNorm does not.
template <Floating T, bool kCentres>
struct Norm {
  using Stored = T;
  using A = Wide<T>;
  const T* x;
  const A *weight, *bias;  // Either may be null.
  T* y;
  A* stats;  // [rows, 2]: the mean and the deviation
  Index width;
  A eps;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const T* in = x + row * width;
    const auto row_moments = moments<kCentres>(team, in, width, eps);
    const Standardiser<A> standardise(row_moments);
    team.each(width, [&](auto at) {
      auto value = standardise(at.load(in));
      if (weight != nullptr) value *= at.load(weight);
      if (bias != nullptr) value += at.load(bias);
      at.store(y + row * width, value);
    });
    if (team.is_first()) {
      stats[2 * row] = row_moments.mean;
      stats[2 * row + 1] = row_moments.deviation;
    }
  }
};

/// With g = dy·weight: dx = (g - mean(g) - x̂·mean(g·x̂)) / deviation, dweight = Σ dy·x̂ and dbias = Σ dy.
template <Floating T, bool kCentres>
struct NormBackward {
  using Stored = T;
  using A = Wide<T>;
  const T *x, *dy;
  const A *weight, *stats;
  Destination<T> dx;
  Index width;

  /// `sums` holds dweight, and after it dbias if the norm centres.
  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team, A* sums) const {
    const T *in = x + row * width, *dy_row = dy + row * width;
    const Standardiser<A> standardise({stats[2 * row], stats[2 * row + 1]});
    const A inverse = standardise.inverse * standardise.scale, count = static_cast<A>(width);
    const auto x_hat = [&](auto at) { return standardise(at.load(in)); };
    const auto g = [&](auto at) { return weight == nullptr ? at.load(dy_row) : at.load(dy_row) * at.load(weight); };
    const A mean_g = kCentres ? team.sum(width, g) / count : 0;
    const A mean_g_x_hat = team.sum(width, [&](auto at) { return g(at) * x_hat(at); }) / count;
    team.each(width, [&](auto at) {
      const auto normalised = x_hat(at), grad_output = at.load(dy_row), scaled = g(at);
      if (dx.data != nullptr) dx.write(at, row * width, (scaled - mean_g - normalised * mean_g_x_hat) * inverse);
      at.store(sums, at.load(sums) + grad_output * normalised);
      if (kCentres) at.store(sums + width, at.load(sums + width) + grad_output);
    });
  }
};

/// y[row] = [mean, deviation]
template <Floating T>
struct RowMoments {
  using Stored = T;
  const T* x;
  Wide<T>* y;
  Index width;
  Wide<T> eps;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const auto row_moments = moments<true>(team, x + row * width, width, eps);
    if (team.is_first()) {
      y[2 * row] = row_moments.mean;
      y[2 * row + 1] = row_moments.deviation;
    }
  }
};

/// dx = (dmean + ddeviation·(x - mean) / deviation) / width
template <Floating T>
struct RowMomentsBackward {
  using Stored = T;
  const T* x;
  const Wide<T>*y, *dy;
  Destination<T> dx;
  Index width;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const Standardiser<Wide<T>> standardise({y[2 * row], y[2 * row + 1]});
    const auto count = static_cast<Wide<T>>(width), deviation = opaque(y[2 * row + 1] * standardise.scale);
    const auto shift = dy[2 * row] / count, gain = deviation == 0 ? 0 : dy[2 * row + 1] / (deviation * count);
    team.each(width, [&](auto at) {
      dx.write(at, row * width, standardise.centred(at.load(x + row * width)) * gain + shift);
    });
  }
};

}  // namespace gradus::detail
