#pragma once

// DSMFN's mask m, [branches, width], and the schedule that prunes it.
//
// A soft or a real mask scales the rows of W_g. For a mask of 0 and 1, SiLU(g·m)·u = m·SiLU(g)·u. We compute the
// second form, whose gradient in m is a first-order estimate of a unit's importance.

#include <utility>

#include "gradus/core/cache_mutex.hpp"
#include "gradus/nn/ffn/dsmfn_config.hpp"
#include "gradus/nn/ffn/unit_mask.hpp"
#include "gradus/ops/activation.hpp"
#include "gradus/ops/index.hpp"
#include "gradus/ops/join.hpp"

namespace gradus::detail {

template <std::floating_point P, Device D>
class DsmfnMask : public nn::ModuleOf<P, D> {
 public:
  using Weights = Tensor<P, D>;
  using Kind = nn::DsmfnConfig::Mask;

  DsmfnMask(const nn::DsmfnConfig& config, Index width, const nn::Init& init)
      : nn::ModuleOf<P, D>(init),
        kept(this->add_buffer("mask", ones<P, D>({config.branches, width}))),
        config_(config),
        kept_columns_(concatenates() ? kept.reshape({1, -1}) : ones<P, D>({1, width})) {
    if (config.mask == Kind::kRandom)
      topk_mask((init / "mask").uniform<P, D>(kept.shape(), 1), config.active_units(width, 1), kept);
    if (config.mask == Kind::kNone || config.mask == Kind::kRandom) return;
    nn::Parameter<P, D> parameter{"mask_scores",
                                  full<P, D>(kept.shape(), config.mask == Kind::kReal ? config.mask_start : 0),
                                  nn::Role::kOther, config.score_lr};
    if (config.l1 > 0) parameter.l1 = l1_ = zeros<P, D>({});
    scores = this->add_parameter(parameter);
  }

  /// Has optimisers leave the weights of masked units alone.
  void protect(const std::vector<nn::ModuleOf<P, D>>& gate_and_up, const nn::ModuleOf<P, D>& down) const {
    if (config_.mask == Kind::kNone || (config_.scales_gate() && config_.l1 == 0)) return;
    for (const auto& layer : gate_and_up) this->settings_of(layer, "weight").live = kept.reshape({-1, 1});
    this->settings_of(down, "weight").live = kept_columns_;
  }

  /// A mask of 0 and 1, in the graph; or undefined.
  Weights binary() const {
    return config_.mask == Kind::kNone || config_.scales_gate() ? Weights{} : straight_through(kept, scores);
  }

  /// The same for the active units alone, while their scores still learn; or undefined.
  Weights binary_of_active() const {
    if (is_frozen()) return {};
    const Weights own = index_select(scores.flatten(), 0, active.units).reshape({config_.branches, -1});
    return straight_through(ones_like(own), own);
  }

  /// A real mask as factors of the gate's units and then the up's, [2·branches·width].
  Weights factors() const {
    return cat({config_.mask == Kind::kSoft ? sigmoid(scores) * 2 : scores, ones_like(kept)}).flatten();
  }

  /// Returns whether the layer's work has changed. Frozen scores do not change, so a resumed run arrives at the
  /// same mask.
  bool follow_schedule(nn::Progress progress) {
    refresh();
    const bool was_frozen = is_frozen();
    const Index computed = computed_units();
    if ((config_.mask == Kind::kLearned || config_.l1 > 0) && !schedule_ended_) {
      const double fraction = static_cast<double>(progress.step) / static_cast<double>(larger(progress.steps, 1));
      const bool freezes = fraction >= config_.ramp_end;
      if (config_.l1 > 0) {
        l1_.fill_(config_.l1 / static_cast<double>(kept.numel()) * (1 - config_.left_to_thin(fraction)));
        if (freezes && !was_frozen) drop_zeros();
      } else if (config_.removes_units) {
        if (const Index units = config_.active_units(kept.size(1), fraction); units * config_.branches < computed)
          keep_top(units);
      } else if (!freezes || !was_frozen) {
        keep_top(config_.active_units(kept.size(1), fraction));
      }
      scores.requires_grad(!freezes);
    }
    refresh();
    return is_frozen() != was_frozen || computed_units() != computed;
  }

  void keep_top(Index units) const {
    require(config_.mask == Kind::kLearned && units >= 1 && units <= kept.size(1), "dsmfn",
            "a learned mask keeps 1 to {} units; got {}", kept.size(1), units);
    topk_mask(scores, units, kept);
    if (config_.removes_units) scores.detach().copy_(scores.detach() * kept + (kept - 1) * 1e9);  // For good
  }

  void freeze() {
    schedule_ended_ = true;
    if (config_.l1 > 0) drop_zeros();
    if (scores.defined()) scores.requires_grad(false);
  }

  bool is_frozen() const { return !scores.needs_grad(); }

  /// Brings `active` and the kept columns up to date, if the mask has changed.
  void refresh() {
    const std::lock_guard lock(cache_mutex());
    const std::pair seen{kept.version(), is_frozen()};
    if (std::exchange(refreshed_for_, seen) == seen) return;
    if (!concatenates()) kept_columns_.copy_(sum(kept, 0) != 0);  // A column of down serves every branch.
    active = {};
    if (is_frozen() || config_.removes_units)
      active = ActiveUnits<D>::of(config_.l1 > 0 ? padded_evenly(kept) : kept);
  }

  /// Masked units need not be computed, unless their scores still learn.
  bool is_compact() const { return active.units.defined(); }

  const Weights kept;  ///< 1 for the units that are kept, and 0 for the rest
  Weights scores;      ///< Undefined if nothing is learned
  ActiveUnits<D> active;

 private:
  Index computed_units() const { return is_compact() ? active.units.numel() : kept.numel(); }
  bool concatenates() const { return config_.combine == Combine::kConcat; }

  /// SiLU(0) is 0, so a unit whose real mask has reached 0 can be left out.
  void drop_zeros() const { kept.copy_(scores.detach() != 0); }

  nn::DsmfnConfig config_;
  Weights kept_columns_, l1_;
  bool schedule_ended_ = false;
  std::pair<Index, bool> refreshed_for_{-1, false};
};

}  // namespace gradus::detail
