#pragma once

#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// A row's mean, and its deviation sqrt(biased variance + eps). Without centring, the mean is taken as 0.
template <std::floating_point A>
struct Moments {
  A mean, deviation;
};

template <bool kCentres, Floating T>
GRADUS_HOST_DEVICE Moments<Wide<T>> moments(Team auto team, const T* x, Index width, Wide<T> eps) {
  const auto count = static_cast<Wide<T>>(width);
  const Wide<T> mean = kCentres ? team.sum(width, [&](auto at) { return at.load(x); }) / count : 0;
  const auto squares = team.sum(width, [&](auto at) { return (at.load(x) - mean) * (at.load(x) - mean); });
  return {mean, sqrt(squares / count + eps)};
}

/// y = x̂·weight + bias, with x̂ = (x - mean) / deviation. LayerNorm centres and RMSNorm does not.
template <Floating T, bool kCentres>
struct Norm {
  using A = Wide<T>;
  const T* x;
  const A *weight, *bias;  // Either may be null.
  T* y;
  A* stats;  // [rows, 2]: the mean and 1 / deviation
  Index width;
  A eps;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const T* in = x + row * width;
    const auto found = moments<kCentres>(team, in, width, eps);
    const A inverse = 1 / found.deviation;
    team.each(width, [&](auto at) {
      auto value = (at.load(in) - found.mean) * inverse;
      if (weight != nullptr) value *= at.load(weight);
      if (bias != nullptr) value += at.load(bias);
      at.store(y + row * width, value);
    });
    if (team.leads()) {
      stats[2 * row] = found.mean;
      stats[2 * row + 1] = inverse;
    }
  }
};

/// With g = dy·weight: dx = (g - mean(g) - x̂·mean(g·x̂)) / deviation, dweight = Σ dy·x̂ and dbias = Σ dy.
template <Floating T, bool kCentres>
struct NormBackward {
  using A = Wide<T>;
  const T *x, *dy;
  const A *weight, *stats;
  Destination<T> dx;
  Index width;

  /// `sums` holds dweight, and after it dbias if the norm centres.
  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team, A* sums) const {
    const T *in = x + row * width, *slope = dy + row * width;
    const A mean = kCentres ? stats[2 * row] : 0, inverse = stats[2 * row + 1], count = static_cast<A>(width);
    const auto unit = [&](auto at) { return (at.load(in) - mean) * inverse; };
    const auto g = [&](auto at) { return weight == nullptr ? at.load(slope) : at.load(slope) * at.load(weight); };
    const A mean_g = kCentres ? team.sum(width, g) / count : 0;
    const A mean_g_unit = team.sum(width, [&](auto at) { return g(at) * unit(at); }) / count;
    team.each(width, [&](auto at) {
      const auto normalised = unit(at), incoming = at.load(slope), scaled = g(at);
      if (dx.data != nullptr) dx.write(at, row * width, (scaled - mean_g - normalised * mean_g_unit) * inverse);
      at.store(sums, at.load(sums) + incoming * normalised);
      if (kCentres) at.store(sums + width, at.load(sums + width) + incoming);
    });
  }
};

/// y[row] = [mean, deviation]
template <Floating T>
struct RowMoments {
  const T* x;
  Wide<T>* y;
  Index width;
  Wide<T> eps;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const auto found = moments<true>(team, x + row * width, width, eps);
    if (team.leads()) {
      y[2 * row] = found.mean;
      y[2 * row + 1] = found.deviation;
    }
  }
};

/// dx = (dmean + ddeviation·(x - mean) / deviation) / width
template <Floating T>
struct RowMomentsBackward {
  const T* x;
  const Wide<T>*y, *dy;
  Destination<T> dx;
  Index width;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const auto count = static_cast<Wide<T>>(width), mean = y[2 * row];
    const auto shift = dy[2 * row] / count, scale = dy[2 * row + 1] / (y[2 * row + 1] * count);
    team.each(width,
              [&](auto at) { dx.write(at, row * width, (at.load(x + row * width) - mean) * scale + shift); });
  }
};

}  // namespace gradus::detail
