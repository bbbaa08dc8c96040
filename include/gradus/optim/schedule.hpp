#pragma once

// Learning-rate schedules.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "gradus/core/config.hpp"
#include "gradus/core/error.hpp"

namespace gradus::optim {

enum class Decay { kCosine, kLinear, kNone };

/// The factor on the learning rate: a linear warm-up to 1, an optional hold, and a decay.
struct Schedule {
  Index steps = 0;
  Index warmup = 0;
  Decay decay = Decay::kCosine;
  double final_factor = 0;  ///< Reached one step after the last.
  double hold = 0;          ///< The share of the steps after the warm-up that stay at 1.

  /// `step` counts from 0.
  double operator()(Index step) const {
    require(step >= 0 && warmup >= 0 && final_factor >= 0 && hold >= 0 && hold < 1, "schedule",
            "step, warmup and final_factor must not be negative, and hold must be in [0, 1); got {}, {}, {} and {}",
            step, warmup, final_factor, hold);
    if (step < warmup) return static_cast<double>(step + 1) / static_cast<double>(warmup);
    if (decay == Decay::kNone) return 1;
    const double done = static_cast<double>(step - warmup) / static_cast<double>(detail::larger(steps - warmup, 1));
    const double decayed = std::clamp((done - hold) / (1 - hold), 0.0, 1.0);
    const double height = decay == Decay::kLinear ? 1 - decayed : (1 + std::cos(std::numbers::pi * decayed)) / 2;
    return final_factor + (1 - final_factor) * height;
  }
};

}  // namespace gradus::optim
