#pragma once

// DSMFN's options and its pruning schedule.

#include <algorithm>
#include <cmath>
#include <vector>

#include "gradus/nn/gpt/sublayer.hpp"
#include "gradus/ops/fused/gated.hpp"

namespace gradus::nn {

/// The choices that DSMFN's paper leaves open.
struct DsmfnConfig {
  enum class Mask { kLearned, kRandom, kNone, kReal, kSoft };

  static std::vector<Option> options() {
    return {
        {"branches", "4", "how many branches share the hidden width"},
        {"density", "0.75", "the share of each branch's units that a learned mask keeps", false, "mask=learned"},
        {"combine", "concat", "concat or sum"},
        {"mask", "soft", "soft, learned, pruned, random, none or real"},
        {"router", "mlp", "mlp or uniform; or, outside the paper, linear or both, which see the token itself"},
        {"router_stats", "residual", "the source of the mean and deviation: input or residual"},
        {"router_hidden", "16", "the width of the router's hidden layer"},
        {"score_lr", "0.003", "Adam's learning rate for the mask's scores"},
        {"ramp_start", "0.1", "the share of training at which the mask starts to thin", false, "mask=learned"},
        {"ramp_end", "0.6", "the share of training at which it reaches its density and freezes", false,
         "mask=learned"},
        {"router_lr", "0.003", "Adam's learning rate for the router; 0 trains it like the gains and biases"},
        {"router_gain", "8", "how much the router magnifies the mean and deviation at the start"},
        {"mask_start", "1", "a real mask's first value", true},
        {"l1", "0", "the weight of a penalty on a real mask's mean absolute value", true},
        {"width", "shared",
         "what the hidden width counts: all branches (shared), each (full), or a token's units in the end (live)",
         true},
        {"active", "0", "how many branches a token computes; 0 for all", true},
        {"balance", "0.01", "the weight of the loss that spreads the tokens over the branches", true},
        {"preset",
         "none",
         "a named set of options: sparse or routed",
         true,
         "",
         {{"sparse", "mask=pruned:width=live:density=0.75:ramp_start=0.02:ramp_end=0.25"},
          {"routed", "width=live:branches=8:active=2:router=both:score_lr=0.01:router_lr=0.01"}}}};
  }

  explicit DsmfnConfig(const Variant& given) {
    const Variant variant = given.completed(options());
    branches = variant.integer("branches", 1, 1 << 16);
    density = variant.number("density", 0, 1);
    require(density > 0, variant.name(), "density must be above 0");
    combine = variant.choice("combine", {"concat", "sum"}) == "sum" ? Combine::kSum : Combine::kConcat;
    const std::string& kind = variant.choice("mask", {"learned", "pruned", "random", "none", "real", "soft"});
    removes_units = kind == "pruned";
    if (kind == "random" || kind == "none") mask = kind == "random" ? Mask::kRandom : Mask::kNone;
    if (kind == "real" || kind == "soft") mask = kind == "real" ? Mask::kReal : Mask::kSoft;
    const std::string& router = variant.choice("router", {"mlp", "uniform", "linear", "both"});
    has_router = router == "mlp" || router == "both";
    has_linear_router = router == "linear" || router == "both";
    routes_on_residual = variant.choice("router_stats", {"input", "residual"}) == "residual";
    router_hidden = variant.integer("router_hidden", 1, 1 << 16);
    router_lr = variant.number("router_lr", 0, 1e3);
    router_gain = variant.number("router_gain", 0, 1e6);
    score_lr = variant.number("score_lr", 0, 1e3);
    ramp_start = variant.number("ramp_start", 0, 1);
    ramp_end = variant.number("ramp_end", ramp_start, 1);
    mask_start = variant.number("mask_start", 1e-3, 1e3);
    l1 = variant.number("l1", 0, 1e9);
    has_full_width = variant.choice("width", {"shared", "full", "live"}) == "full";
    counts_live_units = variant.text("width") == "live";
    active = variant.integer("active", 0, branches);
    balance = variant.number("balance", 0, 1e3);

    const Variant usual = Variant(variant.name()).completed(options());
    const auto need = [&](bool holds, const char* what, std::initializer_list<const char*> keys) {
      for (const char* key : keys)
        require(holds || variant.text(key) == usual.text(key), variant.name(), "{} needs {}", key, what);
    };
    need(mask == Mask::kReal, "mask=real", {"mask_start", "l1"});
    need(!scales_gate(), "a learned or random mask; l1 thins a real one", {"density"});
    need(!scales_gate() || l1 > 0, "a mask that thins: a learned one, or l1", {"ramp_start", "ramp_end"});
    need(router != "linear", "router=mlp or router=both", {"router_hidden"});
    need(router != "linear" || router_gain == 1, "router=mlp or router=both", {"router_gain"});
    need(router != "uniform", "a router that is not uniform", {"active"});
    need(active > 0, "active", {"balance"});
    need(!removes_units, "another mask than pruned", {"combine", "active"});
  }

  /// Whether the mask is real numbers inside the SiLU, and not 0 and 1.
  bool scales_gate() const { return mask == Mask::kReal || mask == Mask::kSoft; }

  /// The number of branches that share the hidden width.
  Index sharers() const { return has_full_width ? 1 : (counts_live_units && active > 0 ? active : branches); }

  /// The units in each branch, before any is masked.
  Index branch_width(Index hidden) const {
    require(hidden > 0 && hidden % sharers() == 0, "dsmfn",
            "hidden must be a positive multiple of branches; got {} and {}", hidden, sharers());
    const Index share = hidden / sharers();
    const bool thins = mask == Mask::kLearned || mask == Mask::kRandom;
    return counts_live_units && thins ? std::llround(static_cast<double>(share) / density) : share;
  }

  /// The share of the thinning that is still to come at `fraction` of training: 1, then a cubic ramp down to 0.
  double left_to_thin(double fraction) const {
    double remaining = fraction < ramp_end ? 1 : 0;
    if (fraction > ramp_start && fraction < ramp_end) remaining = (ramp_end - fraction) / (ramp_end - ramp_start);
    return remaining * remaining * remaining;
  }

  /// How many units of a branch are unmasked at `fraction` of training.
  /// Removing units changes the layer's shapes, so that happens in 8 stages.
  Index active_units(Index width, double fraction) const {
    const double left = left_to_thin(fraction);
    const double share = density + (1 - density) * (removes_units ? std::round(8 * left) / 8 : left);
    return std::clamp<Index>(std::llround(share * static_cast<double>(width)), 1, width);
  }

  Index branches, router_hidden;
  double density, score_lr, ramp_start, ramp_end, router_lr, router_gain;
  Combine combine;
  Mask mask = Mask::kLearned;
  bool has_router, routes_on_residual;  ///< Of f, the paper's router
  bool has_linear_router, has_full_width, counts_live_units;
  bool removes_units;  ///< A learned mask never takes a unit back, so a masked one costs nothing.
  Index active;
  double mask_start, l1, balance;
};

}  // namespace gradus::nn
