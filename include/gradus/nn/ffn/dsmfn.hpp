#pragma once

// DSMFN, the default feedforward layer: several masked SwiGLU branches, weighted by a router.

#include <optional>

#include "gradus/core/cache_mutex.hpp"
#include "gradus/nn/ffn/dsmfn_config.hpp"
#include "gradus/nn/ffn/unit_mask.hpp"
#include "gradus/nn/linear.hpp"
#include "gradus/ops/activation.hpp"
#include "gradus/ops/norm.hpp"
#include "gradus/ops/softmax.hpp"

namespace gradus::nn {

/// The Dynamic Sparse Multi-Branch Feedforward Network:
///
///   b_i(x) = SiLU(W_g,i·x ⊙ m_i) ⊙ W_u,i·x     (1)   m_i is a learned sparse mask
///   α      = softmax(f([μ(x), σ(x)]))           (2)   α weighs the branches
///
/// For a mask of 0 and 1, SiLU(g·m)·u = m·SiLU(g)·u. We compute the second form, whose gradient in m is a
/// first-order estimate of a unit's importance.
///
/// The mask starts dense, and only `on_step` prunes it. A training loop calls the model's `on_step` before each
/// update.
template <Floating T, Device D = Cpu>
class Dsmfn final : public Ffn<T, D> {
 public:
  using Weights = Tensor<Wide<T>, D>;

  static std::vector<Option> options() { return DsmfnConfig::options(); }

  /// SwiGLU's width, rounded up to whole branches.
  static Index usual_hidden(Index dim, const Variant& variant) {
    return detail::round_up(detail::round_up(8 * dim / 3, 64), DsmfnConfig(variant).branches);
  }

  Dsmfn(const GptConfig& model, const Variant& variant, const Init& init)
      : Ffn<T, D>(init),
        config(variant),
        width(branch_width(model.hidden, config.branches)),
        gate_up_(model.dim, {{model.hidden, init / "gate_proj"}, {model.hidden, init / "up_proj"}},
                 {.bias = false, .deviation = model.init_deviation}),
        down_(concatenates() ? model.hidden : width, model.dim, init / "down_proj",
              {.bias = false, .deviation = model.residual_deviation()}),
        mask_(this->add_buffer("mask", ones<Wide<T>, D>({config.branches, width}))),
        active_columns_(concatenates() ? mask_.reshape({1, -1}) : ones<Wide<T>, D>({1, width})) {
    this->add(gate_up_.parts[0], gate_up_.parts[1], down_);
    if (config.has_router) add_router(init);
    if (config.mask == DsmfnConfig::Mask::kNone) return;
    for (const auto& part : gate_up_.parts) this->settings_of(part, "weight").live = mask_.reshape({-1, 1});
    this->settings_of(down_, "weight").live = active_columns_;
    if (config.mask == DsmfnConfig::Mask::kLearned) {
      scores_ = this->add_parameter({"mask_scores", zeros_like(mask_), Role::kOther, config.score_lr});
    } else {
      detail::topk_mask((init / "mask").uniform<Wide<T>, D>(mask_.shape(), 1), config.active_units(width, 1),
                        mask_);
    }
  }

  /// Equation 2: [..., dim] gives α, [..., branches].
  Weights branch_weights(const Tensor<T, D>& x) const {
    if (!router_in_ || !router_out_)
      return full<Wide<T>, D>(x.shape().with(-1, config.branches), 1.0 / static_cast<double>(config.branches));
    return softmax((*router_out_)(silu((*router_in_)(mean_and_deviation(x)))));
  }

  Tensor<T, D> forward(const Tensor<T, D>& x, const Tensor<T, D>& stream) override { return run(x, stream, {}); }
  Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const Tensor<T, D>& stream) override {
    return run(x, stream, stream);
  }

  /// Follows the schedule. Frozen scores do not change, so a resumed run arrives at the same mask.
  bool on_step(Progress progress) override {
    const bool was_frozen = is_frozen();
    if (scores_.defined() && !schedule_ended_) {
      const double fraction =
          static_cast<double>(progress.step) / static_cast<double>(detail::larger(progress.steps, 1));
      const bool freezes = fraction >= config.ramp_end;
      if (!freezes || !was_frozen) keep_top(config.active_units(width, fraction));
      scores_.requires_grad(!freezes);
    }
    sync_with_mask();
    return is_frozen() != was_frozen;
  }

  /// Fine-tuning keeps the stored mask.
  void on_load() override { freeze_mask(); }

  /// Keeps each branch's `units` best-scored units.
  void keep_top(Index units) {
    require(scores_.defined() && units >= 1 && units <= width, "dsmfn",
            "a learned mask keeps 1 to {} units; got {}", width, units);
    detail::topk_mask(scores_, units, mask_);
  }

  /// Ends the schedule, with the mask as it is.
  void freeze_mask() {
    schedule_ended_ = true;
    if (scores_.defined()) scores_.requires_grad(false);
  }

  bool is_frozen() const { return !scores_.needs_grad(); }
  const Weights& mask() const { return mask_; }

  const DsmfnConfig config;
  const Index width;  ///< Units in each branch

 private:
  static Index branch_width(Index hidden, Index branches) {
    require(hidden > 0 && hidden % branches == 0, "dsmfn",
            "hidden must be a positive multiple of branches; got {} and {}", hidden, branches);
    return hidden / branches;
  }

  /// Its last layer starts at zero, so α starts uniform.
  void add_router(const Init& init) {
    const auto& first =
        router_in_.emplace(2, config.router_hidden, init / "router_in", LinearOptions{.role = Role::kOther});
    const auto& last = router_out_.emplace(config.router_hidden, config.branches, init / "router_out",
                                           LinearOptions{.deviation = 0, .role = Role::kOther});
    this->add(first, last);
    for (const auto* layer : {&first, &last}) {
      if (config.router_lr == 0) break;
      for (const char* name : {"weight", "bias"}) this->settings_of(*layer, name).adam_lr = config.router_lr;
    }
    if (config.router_gain == 1) return;
    const Weights weight = first.weight.detach(), bias = first.bias.detach();
    // After a norm σ is near 1, so the gain applies to σ - 1.
    if (!config.routes_on_stream) bias.copy_(bias + weight.select(1, 1) * (1 - config.router_gain));
    weight.copy_(weight * config.router_gain);
  }

  bool concatenates() const { return config.combine == Combine::kConcat; }

  Tensor<T, D> run(const Tensor<T, D>& x, const Tensor<T, D>& stream, const Tensor<T, D>& residual) {
    auto alpha = tap("branch_weights", branch_weights(config.routes_on_stream ? stream : x));
    if (concatenates()) alpha = alpha * config.branches;  // So that uniform weights give SwiGLU
    sync_with_mask();
    const bool needs_all_units = is_tapped<T, D>("units") || gate_up_.is_adapted() || down_.is_adapted();
    if (active_.units.defined() && !needs_all_units) return run_compact(x, alpha, residual);

    Weights mask;
    if (config.mask != DsmfnConfig::Mask::kNone) mask = detail::straight_through(mask_, scores_);
    const auto units = [gate_up = Saved(gate_up_(x)), alpha = Saved(alpha), mask = Saved(mask),
                        combine = config.combine] {
      return tap("units", gated_branches<Silu>(*gate_up, *alpha, *mask, combine));
    };
    return down_.on_remade(units, residual);
  }

  /// A frozen mask needs no gradient, so masked units need not be computed.
  Tensor<T, D> run_compact(const Tensor<T, D>& x, const Weights& alpha, const Tensor<T, D>& residual) {
    const auto [gate_up, down] = active_weights();
    const auto units = gated_branches<Silu>(linear(x, gate_up), alpha);
    return linear(concatenates() ? units : index_sum(units, -1, active_.in_branch, width), down, {}, residual);
  }

  /// The active rows of gate and up, and the active columns of down. Inference caches them until the weights or the
  /// mask change.
  std::pair<Weights, Weights> active_weights() {
    const auto gather_active = [&] {
      return std::pair{index_select(gate_up_.weight(), 0, active_.gate_up_rows),
                       concatenates() ? index_select(down_.weight, 1, active_.units) : down_.weight};
    };
    const auto is_substituted = detail::Internals::is_substituted<Wide<T>, D>;
    if (is_grad_enabled() || is_substituted(gate_up_.parts[0].weight) || is_substituted(gate_up_.parts[1].weight) ||
        is_substituted(down_.weight))
      return gather_active();
    const std::lock_guard lock(detail::cache_mutex());
    const Index version = gate_up_.parts[0].weight.version() + down_.weight.version() + mask_.version();
    if (std::exchange(gathered_version_, version) != version) gathered_ = gather_active();
    return gathered_;
  }

  /// Updates the active columns and units if the mask has changed.
  void sync_with_mask() {
    const std::lock_guard lock(detail::cache_mutex());
    const std::pair seen{mask_.version(), is_frozen()};
    if (std::exchange(synced_, seen) == seen) return;
    if (!concatenates()) active_columns_.copy_(sum(mask_, 0) != 0);  // A column of down serves every branch.
    active_ = is_frozen() ? detail::ActiveUnits<D>::of(mask_) : detail::ActiveUnits<D>{};
  }

  StackedLinear<T, D> gate_up_;
  Linear<T, D> down_;
  std::optional<Linear<Wide<T>, D>> router_in_, router_out_;
  Weights mask_, active_columns_, scores_;
  bool schedule_ended_ = false;

  std::pair<Index, bool> synced_{-1, false};
  detail::ActiveUnits<D> active_;
  Index gathered_version_ = -1;
  std::pair<Weights, Weights> gathered_;
};

}  // namespace gradus::nn
