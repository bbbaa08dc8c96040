#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>

#include "gradus/check/host_values.hpp"
#include "gradus/core/random.hpp"

// Judges one claimed slope by central differences.
namespace gradus::detail {

/// How far Σ weights·values has moved from its base.
struct Change {
  double sum = 0;
  double noise = 0;     // How much of it rounding may have made
  RunningNorm terms{};  // To give it a scale when they cancel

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
  kKink,     // The function has no slope here.
  kRounded,  // Rounding hides the answer.
  kCurved,   // The slope changes too fast for any step.
};

struct Probe {
  Verdict verdict;
  double numeric;
  double error;  // As a share of the scale
};

struct CentralDifference {
  double slope, noise;
  double bend;  // Half the gap between the slopes of the two sides

  CentralDifference(const Line& line, double step) {
    const Change ahead = line(step), behind = line(-step);
    slope = (ahead.sum - behind.sum) / (2 * step);
    noise = std::max(ahead.noise, behind.noise) / step;
    bend = std::abs(ahead.sum + behind.sum) / (2 * step);
  }
};

/// A slope is right if any step confirms it, and wrong only if two steps agree on another where the function is
/// smooth. Errors count against `scale`, the size of comparable slopes.
inline Probe probe(const Line& line, double step, double analytic, double scale, double tolerance) {
  constexpr double kRatio = 32;
  constexpr int kLevels = 2;  // On either side of `step`
  std::array<std::optional<CentralDifference>, 2 * kLevels + 1> ladder;
  const auto at = [&](int level) -> const CentralDifference& {
    auto& rung = ladder.at(static_cast<std::size_t>(level) + kLevels);
    if (!rung) rung.emplace(line, step * std::pow(kRatio, level));
    return *rung;
  };
  const auto gap = [&](int level) { return std::abs(at(level).slope - analytic); };
  const auto found = [&](Verdict verdict, int level) {
    return Probe{verdict, at(level).slope,
                 gap(level) == 0 ? 0 : gap(level) / std::max(scale, std::abs(at(level).slope))};
  };
  const auto drift = [&](int level) {
    return std::abs(at(level).slope - at(level + 1).slope) + at(level + 1).noise;
  };
  // A smooth function's bend shrinks in proportion to the step, and a kink's or a jump's does not.
  const auto bends_sharply = [&](int level) {
    const double bend = at(level).bend, if_smooth = at(level + 1).bend / kRatio;
    return std::max(bend, if_smooth) > 8 * at(level).noise && (bend > 2 * if_smooth || 2 * bend < if_smooth);
  };
  // A bend near the gap's size could explain the gap in any case.
  const auto may_be_kink = [&](int level) {
    if (at(level).bend <= std::max(8 * at(level).noise, 1e-4 * gap(level))) return false;
    return bends_sharply(level) || 30 * at(level).bend > gap(level);
  };

  if (!is_finite(analytic)) return {Verdict::kWrong, at(0).slope, std::numeric_limits<double>::infinity()};
  const bool is_noisy = gap(0) < at(0).noise;
  for (const int level : {0, is_noisy ? 1 : -1, is_noisy ? 2 : -2, is_noisy ? -1 : 1}) {
    if (found(Verdict::kAgrees, level).error <= tolerance) return found(Verdict::kAgrees, level);
    if (level == -1 && drift(-1) < 1e-3 * gap(0) && !may_be_kink(-1)) return found(Verdict::kWrong, 0);
  }

  bool suspects_kink = false;
  for (int level = -kLevels; level < kLevels; ++level) {  // The finest step that rounding leaves legible decides.
    if (!(8 * at(level).noise < gap(level))) continue;
    if (!may_be_kink(level)) {
      if (8 * drift(level) < gap(level + 1)) return found(Verdict::kWrong, level + 1);
      break;
    }
    suspects_kink = true;
    if (1000 * at(level).bend > gap(level)) break;  // A fainter one may be rounding, so look further.
  }
  for (int level = -kLevels; suspects_kink && level < kLevels; ++level) {
    if (bends_sharply(level)) return found(Verdict::kKink, 0);
  }

  // A small slope needs a long step. Two of those together cancel most of their curvature (Richardson's rule).
  for (int level = 0; level < kLevels; ++level) {
    const double slope = at(level).slope + (at(level).slope - at(level + 1).slope) / (kRatio * kRatio - 1);
    const double error = std::abs(slope - analytic) / std::max(scale, std::abs(slope));
    if (error <= tolerance) return {Verdict::kAgrees, slope, error};
  }
  int closest = 0;
  for (int level = -kLevels; level <= kLevels; ++level) closest = gap(level) < gap(closest) ? level : closest;
  return found(gap(0) <= 8 * at(0).noise ? Verdict::kRounded : Verdict::kCurved, closest);
}

/// The first step along one element, and along many, in units of `step_units`.
inline constexpr double kElementStep = 1e-4, kDirectionStep = 1e-5;

/// What a step is measured in for each element: its own size, unless it is near zero among larger ones.
inline HostValues step_units(std::span<const double> values) {
  double total = 0;
  for (const double value : values) total += is_finite(value) ? std::abs(value) : 0;
  const double least = total > 0 ? total / static_cast<double>(values.size()) / 4 : 1;
  HostValues units;
  units.reserve(values.size());
  for (const double value : values) units.push_back(is_finite(value) ? std::max(std::abs(value), least) : 0);
  return units;
}

/// Moves every element by a half to a whole of its unit, in either sense.
inline HostValues random_direction(HostValues units, Rng& rng) {
  for (double& unit : units) {
    const double draw = rng.uniform();
    unit *= draw < 0.5 ? draw - 1 : draw;
  }
  return units;
}

inline HostValues moved(HostValues values, std::span<const double> direction, double distance) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += distance * direction[i];
  return values;
}

/// The slope that a gradient claims along a direction, and the size that such a slope typically has.
inline std::pair<double, double> slope_along(std::span<const double> gradient, std::span<const double> direction) {
  double slope = 0;
  RunningNorm terms;
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    slope += gradient[i] * direction[i];
    terms.add(gradient[i] * direction[i]);
  }
  return {slope, terms.value()};
}

/// Puts a tensor's values back, however the scope ends.
class Displacement {
 public:
  /// Writes `values` from element `first` on.
  Displacement(const ErasedTensor& tensor, std::span<const double> base, std::span<const double> values,
               std::size_t first = 0)
      : tensor_(tensor), base_(base.subspan(first, values.size())), first_(first) {
    write_values(tensor, values, first);
  }
  Displacement(const Displacement&) = delete;
  Displacement& operator=(const Displacement&) = delete;
  ~Displacement() { write_values(tensor_, base_, first_); }

 private:
  const ErasedTensor& tensor_;
  std::span<const double> base_;
  std::size_t first_;
};

}  // namespace gradus::detail
