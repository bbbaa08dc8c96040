#pragma once

// DSMFN's options and its pruning schedule.

#include <algorithm>
#include <cmath>
#include <vector>

#include "gradus/nn/sublayer.hpp"
#include "gradus/ops/gated.hpp"

namespace gradus::nn {

/// The choices that DSMFN's paper leaves open.
struct DsmfnConfig {
  enum class Mask { kLearned, kRandom, kNone };

  static std::vector<Option> options() {
    return {{"branches", "4", "how many branches share the hidden width"},
            {"density", "0.75", "the share of each branch's units that the mask keeps"},
            {"combine", "concat", "concat or sum"},
            {"mask", "learned", "learned, random or none"},
            {"router", "mlp", "mlp or uniform"},
            {"router_stats", "input", "the source of the mean and deviation: input or residual"},
            {"router_hidden", "16", "the width of the router's hidden layer"},
            {"score_lr", "0.01", "Adam's learning rate for the mask's scores"},
            {"ramp_start", "0.1", "the share of training at which the mask starts to thin"},
            {"ramp_end", "0.6", "the share of training at which it reaches its density and freezes"},
            {"router_lr", "0", "Adam's learning rate for the router; 0 trains it like the gains and biases"},
            {"router_gain", "1", "how much the router magnifies the mean and deviation at the start"}};
  }

  explicit DsmfnConfig(const Variant& given) {
    const Variant variant = given.completed(options());
    branches = variant.integer("branches", 1, 1 << 16);
    density = variant.number("density", 0, 1);
    require(density > 0, variant.name(), "density must be above 0");
    combine = variant.choice("combine", {"concat", "sum"}) == "sum" ? Combine::kSum : Combine::kConcat;
    const std::string& kind = variant.choice("mask", {"learned", "random", "none"});
    if (kind != "learned") mask = kind == "random" ? Mask::kRandom : Mask::kNone;
    has_router = variant.choice("router", {"mlp", "uniform"}) == "mlp";
    routes_on_stream = variant.choice("router_stats", {"input", "residual"}) == "residual";
    router_hidden = variant.integer("router_hidden", 1, 1 << 16);
    router_lr = variant.number("router_lr", 0, 1e3);
    router_gain = variant.number("router_gain", 0, 1e6);
    score_lr = variant.number("score_lr", 0, 1e3);
    ramp_start = variant.number("ramp_start", 0, 1);
    ramp_end = variant.number("ramp_end", ramp_start, 1);
  }

  /// How many units of a branch are unmasked at `fraction` of training: all, then a cubic ramp down to the density.
  Index active_units(Index width, double fraction) const {
    double remaining = fraction < ramp_end ? 1 : 0;
    if (fraction > ramp_start && fraction < ramp_end) remaining = (ramp_end - fraction) / (ramp_end - ramp_start);
    const double share = density + (1 - density) * remaining * remaining * remaining;
    return std::clamp<Index>(std::llround(share * static_cast<double>(width)), 1, width);
  }
  /// Another name for `active_units`.
  Index live_units(Index width, double fraction) const { return active_units(width, fraction); }

  Index branches, router_hidden;
  double density, score_lr, ramp_start, ramp_end, router_lr, router_gain;
  Combine combine;
  Mask mask = Mask::kLearned;
  bool has_router, routes_on_stream;
};

}  // namespace gradus::nn
