#pragma once

// Checks one analytic derivative against central differences at several step sizes.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>

#include "gradus/check/host_values.hpp"
#include "gradus/core/random.hpp"

namespace gradus::detail {

/// How far Σ weights·values has moved from its base.
struct Change {
  double sum = 0;
  double noise = 0;     // An estimate of the sum's rounding error
  RunningNorm terms{};  // A scale for the sum when its terms cancel

  void add(std::span<const double> weights, std::span<const double> values, std::span<const double> base,
           double sign = 1) {
    if (weights.empty()) return;
    if (values.size() != weights.size() || base.size() != weights.size()) {
      sum = std::numeric_limits<double>::quiet_NaN();
      return;
    }
    RunningNorm sizes;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (!is_finite(base[i]) && values[i] == base[i]) continue;  // A mask's infinities stay put.
      const double term = weights[i] * (values[i] - base[i]);
      sum += sign * term;
      terms.add(term);
      sizes.add(weights[i] * base[i]);
    }
    noise += 8 * std::numeric_limits<double>::epsilon() * sizes.value();
  }
};

/// The change at some signed distance from the base.
using Line = std::function<Change(double)>;

enum class Verdict {
  kAgrees,
  kWrong,
  kKink,     // The function is not differentiable here.
  kRounded,  // Rounding hides the answer.
  kCurved,   // The derivative changes too fast for any step.
};

struct Probe {
  Verdict verdict;
  double numeric;
  double error;  // As a share of the scale
};

struct CentralDifference {
  double derivative, noise;
  double asymmetry;  // Half the gap between the two one-sided differences

  CentralDifference(const Line& line, double step) {
    const Change ahead = line(step), behind = line(-step);
    derivative = (ahead.sum - behind.sum) / (2 * step);
    noise = std::max(ahead.noise, behind.noise) / step;
    asymmetry = std::abs(ahead.sum + behind.sum) / (2 * step);
  }
};

/// A derivative is right if any step confirms it. It is wrong only if two steps agree on another value where the
/// function is smooth. Errors are relative to `scale`, the size of comparable derivatives.
inline Probe probe(const Line& line, double step, double analytic, double scale, double tolerance) {
  constexpr double kRatio = 32;
  constexpr int kLevels = 2;  // On either side of `step`
  std::array<std::optional<CentralDifference>, 2 * kLevels + 1> differences;
  const auto at = [&](int level) -> const CentralDifference& {
    auto& difference = differences.at(static_cast<std::size_t>(level) + kLevels);
    if (!difference) difference.emplace(line, step * std::pow(kRatio, level));
    return *difference;
  };
  const auto mismatch = [&](int level) { return std::abs(at(level).derivative - analytic); };
  const auto found = [&](Verdict verdict, int level) {
    return Probe{verdict, at(level).derivative,
                 mismatch(level) == 0 ? 0 : mismatch(level) / std::max(scale, std::abs(at(level).derivative))};
  };
  const auto drift = [&](int level) {
    return std::abs(at(level).derivative - at(level + 1).derivative) + at(level + 1).noise;
  };
  // For a smooth function the asymmetry shrinks in proportion to the step. At a kink or a jump it does not.
  const auto is_nonsmooth = [&](int level) {
    const double asymmetry = at(level).asymmetry, if_smooth = at(level + 1).asymmetry / kRatio;
    return std::max(asymmetry, if_smooth) > 8 * at(level).noise &&
           (asymmetry > 2 * if_smooth || 2 * asymmetry < if_smooth);
  };
  // An asymmetry near the size of the mismatch could also explain it.
  const auto may_be_kink = [&](int level) {
    if (at(level).asymmetry <= std::max(8 * at(level).noise, 1e-4 * mismatch(level))) return false;
    return is_nonsmooth(level) || 30 * at(level).asymmetry > mismatch(level);
  };

  if (!is_finite(analytic)) return {Verdict::kWrong, at(0).derivative, std::numeric_limits<double>::infinity()};
  const bool is_noisy = mismatch(0) < at(0).noise;
  for (const int level : {0, is_noisy ? 1 : -1, is_noisy ? 2 : -2, is_noisy ? -1 : 1}) {
    if (found(Verdict::kAgrees, level).error <= tolerance) return found(Verdict::kAgrees, level);
    if (level == -1 && drift(-1) < 1e-3 * mismatch(0) && !may_be_kink(-1)) return found(Verdict::kWrong, 0);
  }

  bool suspects_kink = false;
  for (int level = -kLevels; level < kLevels; ++level) {  // The smallest step above the noise decides.
    if (!(8 * at(level).noise < mismatch(level))) continue;
    if (!may_be_kink(level)) {
      if (8 * drift(level) < mismatch(level + 1)) return found(Verdict::kWrong, level + 1);
      break;
    }
    suspects_kink = true;
    if (1000 * at(level).asymmetry > mismatch(level)) break;  // A weaker one may be rounding error.
  }
  for (int level = -kLevels; suspects_kink && level < kLevels; ++level) {
    if (is_nonsmooth(level)) return found(Verdict::kKink, 0);
  }

  // A small derivative needs a long step. Richardson extrapolation over two of those cancels most of the curvature.
  for (int level = 0; level < kLevels; ++level) {
    const double derivative =
        at(level).derivative + (at(level).derivative - at(level + 1).derivative) / (kRatio * kRatio - 1);
    const double error = std::abs(derivative - analytic) / std::max(scale, std::abs(derivative));
    if (error <= tolerance) return {Verdict::kAgrees, derivative, error};
  }
  int closest = 0;
  for (int level = -kLevels; level <= kLevels; ++level)
    closest = mismatch(level) < mismatch(closest) ? level : closest;
  return found(mismatch(0) <= 8 * at(0).noise ? Verdict::kRounded : Verdict::kCurved, closest);
}

/// The first step along one element, and along many, in units of `step_scales`.
inline constexpr double kElementStep = 1e-4, kDirectionStep = 1e-5;

/// The scale of each element's step: its own magnitude, unless it is near zero among larger ones.
inline HostValues step_scales(std::span<const double> values) {
  double total = 0;
  for (const double value : values) total += is_finite(value) ? std::abs(value) : 0;
  const double min_scale = total > 0 ? total / static_cast<double>(values.size()) / 4 : 1;
  HostValues units;
  units.reserve(values.size());
  for (const double value : values) units.push_back(is_finite(value) ? std::max(std::abs(value), min_scale) : 0);
  return units;
}

/// A direction with, for each element, a random sign and 0.5 to 1 times its scale.
inline HostValues random_direction(HostValues units, Rng& rng) {
  for (double& unit : units) {
    const double draw = rng.uniform();
    unit *= draw < 0.5 ? draw - 1 : draw;
  }
  return units;
}

inline HostValues perturbed(HostValues values, std::span<const double> direction, double distance) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += distance * direction[i];
  return values;
}

/// gradient·direction, and the norm of its terms as a scale for errors.
inline std::pair<double, double> directional_derivative(std::span<const double> gradient,
                                                        std::span<const double> direction) {
  double derivative = 0;
  RunningNorm terms;
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    derivative += gradient[i] * direction[i];
    terms.add(gradient[i] * direction[i]);
  }
  return {derivative, terms.value()};
}

/// Overwrites a tensor's values within its scope, and restores them afterwards.
class Perturbation {
 public:
  /// Writes `values` from element `first` on.
  Perturbation(const ErasedTensor& tensor, std::span<const double> base, std::span<const double> values,
               std::size_t first = 0)
      : tensor_(tensor), base_(base.subspan(first, values.size())), first_(first) {
    write_values(tensor, values, first);
  }
  Perturbation(const Perturbation&) = delete;
  Perturbation& operator=(const Perturbation&) = delete;
  ~Perturbation() { write_values(tensor_, base_, first_); }

 private:
  const ErasedTensor& tensor_;
  std::span<const double> base_;
  std::size_t first_;
};

}  // namespace gradus::detail
