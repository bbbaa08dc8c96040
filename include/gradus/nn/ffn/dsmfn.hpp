#pragma once

// DSMFN, the default feedforward layer: several masked SwiGLU branches, weighted by a router.

#include "gradus/core/cache_mutex.hpp"
#include "gradus/nn/ffn/dispatch.hpp"
#include "gradus/nn/ffn/dsmfn_config.hpp"
#include "gradus/nn/ffn/router.hpp"
#include "gradus/nn/ffn/unit_mask.hpp"
#include "gradus/nn/linear.hpp"
#include "gradus/ops/grouped_linear.hpp"

namespace gradus::nn {

/// The Dynamic Sparse Multi-Branch Feedforward Network:
///
///   b_i(x) = SiLU(W_g,i·x ⊙ m_i) ⊙ W_u,i·x     (1)   m_i is a learned mask
///   α      = softmax(f([μ(x), σ(x)]))           (2)   α weighs the branches
///
/// For a mask of 0 and 1, SiLU(g·m)·u = m·SiLU(g)·u. We compute the second form, whose gradient in m is a
/// first-order estimate of a unit's importance. A mask of real numbers scales the rows of W_g, once for all tokens.
///
/// The default mask is real, 2·sigmoid(s). With mask=learned it starts dense, and `on_step` prunes it.
template <Floating T, Device D = Cpu>
class Dsmfn final : public Ffn<T, D> {
 public:
  using Weights = Tensor<Wide<T>, D>;

  static std::vector<Option> options() { return DsmfnConfig::options(); }

  /// SwiGLU's width, rounded up to whole branches if they share it.
  static Index usual_hidden(Index dim, const Variant& variant) {
    const DsmfnConfig chosen(variant);
    return detail::round_up(detail::round_up(8 * dim / 3, 64), chosen.has_full_width ? 1 : chosen.branches);
  }

  Dsmfn(const GptConfig& model, const Variant& variant, const Init& init)
      : Ffn<T, D>(init),
        config(variant),
        width(config.branch_width(model.hidden)),
        gate_up_(model.dim,
                 {{config.branches * width, init / "gate_proj"}, {config.branches * width, init / "up_proj"}},
                 {.bias = false, .deviation = model.init_deviation}),
        down_(concatenates() ? config.branches * width : width, model.dim, init / "down_proj",
              {.bias = false, .deviation = model.residual_deviation()}),
        router_(config, model.dim, init),
        mask_(this->add_buffer("mask", ones<Wide<T>, D>({config.branches, width}))),
        active_columns_(concatenates() ? mask_.reshape({1, -1}) : ones<Wide<T>, D>({1, width})) {
    this->add(gate_up_.parts[0], gate_up_.parts[1], down_);
    for (const auto& layer : router_.layers) {
      this->add(layer);
      if (config.router_lr == 0) continue;
      for (const auto& parameter : layer.parameters())
        this->settings_of(layer, parameter.name).adam_lr = config.router_lr;
    }
    if (config.mask != Mask::kNone) add_mask(init);
  }

  /// Equation 2: [..., dim] gives α, [..., branches].
  Weights branch_weights(const Tensor<T, D>& x) const { return router_(x, x); }

  Tensor<T, D> forward(const Tensor<T, D>& x, const Tensor<T, D>& stream) override { return run(x, stream, {}); }
  Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const Tensor<T, D>& stream) override {
    return run(x, stream, stream);
  }

  /// With `active`, the term that spreads the tokens over the branches.
  Weights take_auxiliary_loss() override { return take_auxiliary_loss_over({}); }
  Weights take_auxiliary_loss_over(const Tensor<bool, D>& is_real) override {
    std::unique_lock lock(detail::cache_mutex());
    const auto dispatch = std::exchange(last_dispatch_, std::nullopt);
    lock.unlock();
    return dispatch ? dispatch->imbalance(is_real) * config.balance : Weights{};
  }

  /// Follows the schedule. Frozen scores do not change, so a resumed run arrives at the same mask.
  bool on_step(Progress progress) override {
    const bool was_frozen = is_frozen();
    if ((config.mask == Mask::kLearned || config.l1 > 0) && !schedule_ended_) {
      const double fraction =
          static_cast<double>(progress.step) / static_cast<double>(detail::larger(progress.steps, 1));
      const bool freezes = fraction >= config.ramp_end;
      if (config.l1 > 0) {
        l1_.fill_(config.l1 / static_cast<double>(mask_.numel()) * (1 - config.left_to_thin(fraction)));
        if (freezes && !was_frozen) mask_zeros();
      } else if (!freezes || !was_frozen) {
        keep_top(config.active_units(width, fraction));
      }
      scores_.requires_grad(!freezes);
    }
    sync_with_mask();
    return is_frozen() != was_frozen;
  }

  /// Fine-tuning keeps the stored mask.
  void on_load() override { freeze_mask(); }

  /// Keeps each branch's `units` best-scored units.
  void keep_top(Index units) {
    require(config.mask == Mask::kLearned && units >= 1 && units <= width, "dsmfn",
            "a learned mask keeps 1 to {} units; got {}", width, units);
    detail::topk_mask(scores_, units, mask_);
  }

  /// Ends the schedule, with the mask as it is.
  void freeze_mask() {
    schedule_ended_ = true;
    if (config.l1 > 0) mask_zeros();
    if (scores_.defined()) scores_.requires_grad(false);
  }

  bool is_frozen() const { return !scores_.needs_grad(); }
  /// 1 for the units that are kept, and 0 for the rest.
  const Weights& mask() const { return mask_; }

  const DsmfnConfig config;
  const Index width;  ///< Units in each branch

 private:
  using Mask = DsmfnConfig::Mask;

  void add_mask(const Init& init) {
    if (!config.scales_gate() || config.l1 > 0) {
      for (const auto& part : gate_up_.parts) this->settings_of(part, "weight").live = mask_.reshape({-1, 1});
      this->settings_of(down_, "weight").live = active_columns_;
    }
    if (config.mask == Mask::kRandom)
      return detail::topk_mask((init / "mask").uniform<Wide<T>, D>(mask_.shape(), 1), config.active_units(width, 1),
                               mask_);
    const auto start = full<Wide<T>, D>(mask_.shape(), config.mask == Mask::kReal ? config.mask_start : 0);
    scores_ = this->add_parameter({"mask_scores", start, Role::kOther, config.score_lr});
    if (config.l1 > 0) this->settings_of(*this, "mask_scores").l1 = l1_ = zeros<Wide<T>, D>({});
  }

  /// SiLU(0) is 0, so a unit whose real mask has reached 0 can be left out.
  void mask_zeros() { mask_.copy_(scores_.detach() != 0); }

  bool concatenates() const { return config.combine == Combine::kConcat; }
  bool is_compact() const { return active_.units.defined(); }

  Tensor<T, D> run(const Tensor<T, D>& x, const Tensor<T, D>& stream, const Tensor<T, D>& residual) {
    const auto alpha = tap("branch_weights", router_(x, config.routes_on_stream ? stream : x));
    sync_with_mask();
    const bool needs_all_units = is_tapped<T, D>("units") || gate_up_.is_adapted() || down_.is_adapted();
    if (config.active == 0) {
      const auto weights = concatenates() ? alpha * config.branches : alpha;  // So that uniform ones give SwiGLU
      if (!needs_all_units && is_compact()) return run_compact(x, weights, residual);
      const bool folds = !needs_all_units && config.scales_gate();
      return run_dense(folds ? linear(x, folded_weights().first) : scaled_gate_up(x), weights, residual);
    }

    const detail::Dispatch<Wide<T>, D> dispatch(alpha.reshape({-1, config.branches}), config.active);
    if (this->is_training() && config.balance > 0) {
      const std::lock_guard lock(detail::cache_mutex());
      last_dispatch_.emplace(dispatch);
    }
    const auto kept = dispatch.kept_weights(concatenates() ? config.active : 1);
    if (needs_all_units)
      return run_dense(scaled_gate_up(x), dispatch.by_branch(kept).reshape(alpha.shape()), residual);
    const Shape rows{kept.size(0), x.size(-1)};
    return run_chosen(x.reshape(rows), dispatch, kept, residual.defined() ? residual.reshape(rows) : residual)
        .reshape(x.shape());
  }

  /// Every unit of every branch.
  Tensor<T, D> run_dense(const Tensor<T, D>& gate_up, const Weights& alpha, const Tensor<T, D>& residual) const {
    const auto units = [gate_up = Saved(gate_up), alpha = Saved(alpha), mask = Saved(binary_mask()),
                        combine = config.combine] {
      return tap("units", gated_branches<Silu>(*gate_up, *alpha, *mask, combine));
    };
    return down_.on_remade(units, residual);
  }

  /// A frozen mask needs no gradient, so masked units need not be computed.
  Tensor<T, D> run_compact(const Tensor<T, D>& x, const Weights& alpha, const Tensor<T, D>& residual) {
    const auto [gate_up, down] = folded_weights();
    const auto units = gated_branches<Silu>(linear(x, gate_up), alpha);
    return linear(concatenates() ? units : index_sum(units, -1, active_.in_branch, width), down, {}, residual);
  }

  /// Each branch on the tokens that chose it. x is [tokens, dim].
  Tensor<T, D> run_chosen(const Tensor<T, D>& x, const detail::Dispatch<Wide<T>, D>& dispatch, const Weights& kept,
                          const Tensor<T, D>& residual) {
    const auto [gate_up, down] = folded_weights();
    const Index dim = x.size(1);
    const auto values =
        grouped_linear(dispatch.send(x), gate_up.reshape({2, config.branches, -1, dim}), dispatch.sizes);
    const auto units = gated_branches<Silu>(values, dispatch.by_slot(kept));
    if (!concatenates() && !is_compact()) return linear(dispatch.collect(units), down, {}, residual);
    const auto down_by_branch = down.reshape({dim, config.branches, -1}).transpose(0, 1);
    return dispatch.collect(grouped_linear(units, down_by_branch, dispatch.sizes), residual);
  }

  /// A mask of 0 and 1, in the graph; or undefined.
  Weights binary_mask() const {
    return config.mask == Mask::kNone || config.scales_gate() ? Weights{}
                                                              : detail::straight_through(mask_, scores_);
  }

  /// A real mask as factors of the gate's units and then the up's, [2·branches·width].
  Weights real_factors() const {
    const Weights factors = config.mask == Mask::kSoft ? sigmoid(scores_) * 2 : scores_;
    return cat({factors, ones_like(mask_)}).flatten();
  }

  /// Through the layers themselves, so that their adapters count.
  Tensor<T, D> scaled_gate_up(const Tensor<T, D>& x) const {
    return config.scales_gate() ? cast<T>(cast<Wide<T>>(gate_up_(x)) * real_factors()) : gate_up_(x);
  }

  /// The stacked gate and up, and down, with the mask in them: as factors of their rows, or by leaving units out.
  std::pair<Weights, Weights> fold_mask() const {
    Weights gate_up = gate_up_.weight();
    if (config.scales_gate()) {
      gate_up = gate_up * real_factors().unsqueeze(1);
    } else if (config.mask != Mask::kNone && !is_compact()) {
      gate_up = gate_up * cat({ones_like(mask_), binary_mask()}).reshape({-1, 1});
    }
    if (!is_compact()) return {gate_up, down_.weight};
    gate_up = index_select(gate_up, 0, active_.gate_up_rows);
    if (!concatenates() && config.active == 0) return {gate_up, down_.weight};
    return {gate_up, index_select(down_.weight, 1, concatenates() ? active_.units : active_.in_branch)};
  }

  /// Inference caches them until the weights or the mask change.
  std::pair<Weights, Weights> folded_weights() {
    Index version = is_compact() ? 1 : 0;
    bool may_cache = !is_grad_enabled();
    for (const Weights* source : {&gate_up_.parts[0].weight, &gate_up_.parts[1].weight, &down_.weight,
                                  &std::as_const(mask_), &std::as_const(scores_)}) {
      if (!source->defined()) continue;
      version += 2 * source->version();
      may_cache = may_cache && !detail::Internals::is_substituted<Wide<T>, D>(*source);
    }
    if (!may_cache) return fold_mask();
    const std::lock_guard lock(detail::cache_mutex());
    if (std::exchange(folded_version_, version) != version) folded_ = fold_mask();
    return folded_;
  }

  /// Updates the active columns and units if the mask has changed.
  void sync_with_mask() {
    const std::lock_guard lock(detail::cache_mutex());
    const std::pair seen{mask_.version(), is_frozen()};
    if (std::exchange(synced_, seen) == seen) return;
    if (!concatenates()) active_columns_.copy_(sum(mask_, 0) != 0);  // A column of down serves every branch.
    active_ = {};
    if (is_frozen()) active_ = detail::ActiveUnits<D>::of(config.l1 > 0 ? detail::padded_evenly(mask_) : mask_);
  }

  StackedLinear<T, D> gate_up_;
  Linear<T, D> down_;
  detail::Router<T, D> router_;
  Weights mask_, active_columns_, scores_, l1_;
  std::optional<detail::Dispatch<Wide<T>, D>> last_dispatch_;  // The latest pass, until its loss is taken
  bool schedule_ended_ = false;

  std::pair<Index, bool> synced_{-1, false};
  detail::ActiveUnits<D> active_;
  Index folded_version_ = -1;
  std::pair<Weights, Weights> folded_;
};

}  // namespace gradus::nn
