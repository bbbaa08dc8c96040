#pragma once

// Finds the feedforward width that gives a model as many parameters as another.

#include <optional>

#include "compare_ffn/engine.hpp"

namespace gradus::apps {

inline constexpr Index kWidest = Index{1} << 24;

inline bool within_a_percent(Index count, Index target) { return 100 * std::abs(count - target) <= target; }

struct Width {
  Index hidden, parameters;
};

/// The first width from `hidden` on that the variant accepts: DSMFN's must divide by its branches.
inline std::optional<Width> accepted_width(nn::GptConfig config, Index hidden, const Engine& engine) {
  for (config.hidden = hidden; config.hidden < hidden + 4096; ++config.hidden) {
    try {
      return Width{config.hidden, engine.ffn_parameters(config)};
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

/// `config` has the variant's usual width. The baseline's wins if it is near enough, as it has the same kernels.
inline Index matching_width(const nn::GptConfig& config, const Width& baseline, const Engine& engine) {
  const Index target = baseline.parameters;
  Width best{config.hidden, engine.ffn_parameters(config)};  // A bad option is reported here.
  const auto reaches_target = [&](Index hidden) {
    const auto found = accepted_width(config, hidden, engine);
    if (found && std::abs(found->parameters - target) < std::abs(best.parameters - target)) best = *found;
    return !found || found->parameters >= target;
  };
  const auto same = accepted_width(config, baseline.hidden, engine);
  if (same && within_a_percent(same->parameters, target)) return same->hidden;

  Index low = 0, high = baseline.hidden;
  while (high < std::min(64 * baseline.hidden, kWidest / 2) && !reaches_target(high)) high *= 2;
  while (high - low > 1) {
    const Index middle = (low + high) / 2;
    if (reaches_target(middle)) {
      high = middle;
    } else {
      low = middle;
    }
  }
  return best.hidden;
}

}  // namespace gradus::apps
