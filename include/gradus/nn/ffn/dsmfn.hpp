#pragma once

// DSMFN, the default feedforward layer: several masked SwiGLU branches, weighted by a router.

#include "gradus/nn/ffn/router.hpp"
#include "gradus/nn/ffn/routing.hpp"

namespace gradus::nn {

/// The Dynamic Sparse Multi-Branch Feedforward Network:
///
///   b_i(x) = SiLU(W_g,i·x ⊙ m_i) ⊙ W_u,i·x     (1)   m_i is a learned mask
///   α      = softmax(f([μ(x), σ(x)]))           (2)   α weighs the branches
///
/// The default mask is soft, 2·sigmoid(s). With mask=learned it starts dense, and `on_step` prunes it.
template <Floating T, Device D = Cpu>
class Dsmfn final : public Ffn<T, D> {
 public:
  using Weights = Tensor<Wide<T>, D>;

 private:
  /// α, [..., branches]. Concatenated branches are scaled so that a uniform α gives SwiGLU.
  Weights scaled(const Weights& alpha) const { return concatenates() ? alpha * config.branches : alpha; }

  /// down(α_i·b_i(x) for every i) + base
  Tensor<T, D> run_dense(const Tensor<T, D>& x, const Weights& alpha, const Tensor<T, D>& base) {
    const auto units = [gate_up = Saved(weights_.gate_up(x)), alpha = Saved(alpha), mask = Saved(mask_.binary()),
                        combine = config.combine] {
      return tap("units", gated_branches<Silu>(*gate_up, *alpha, *mask, combine));  // (1)
    };
    return down_.on_recomputed(units, base);
  }

  Tensor<T, D> run(const Tensor<T, D>& x, const Tensor<T, D>& residual, const Tensor<T, D>& base) {
    const auto alpha = tap("branch_weights", router_(x, config.routes_on_residual ? residual : x));  // (2)
    mask_.refresh();
    const bool skips_units = weights_.can_fold();  // Those that are pruned, or in a branch that was not chosen
    if (config.active > 0 && skips_units) return routing_.run(x, alpha, base, this->is_training());
    if (config.active > 0) return run_dense(x, routing_.sparse_alpha(alpha, this->is_training()), base);
    if (mask_.is_compact() && skips_units) return weights_.run_compact(x, scaled(alpha), base);
    return run_dense(x, scaled(alpha), base);
  }

 public:
  static std::vector<Option> options() { return DsmfnConfig::options(); }

  /// SwiGLU's width, rounded up to whole branches if they share it.
  static Index usual_hidden(Index dim, const Variant& variant) {
    const DsmfnConfig chosen(variant);
    return detail::round_up(detail::round_up(8 * dim / 3, 64), chosen.sharers());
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
        mask_(config, width, init) {
    this->merge(mask_);
    this->add(gate_up_, down_);
    this->merge(router_);
    mask_.protect({gate_up_.begin(), gate_up_.end()}, down_);
  }

  Tensor<T, D> forward(const Tensor<T, D>& x, const Tensor<T, D>& residual) override {
    return run(x, residual, {});
  }
  Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const Tensor<T, D>& residual) override {
    return run(x, residual, residual);
  }

  /// Equation 2: [..., dim] gives α, [..., branches].
  Weights branch_weights(const Tensor<T, D>& x) const { return router_(x, x); }

  Weights take_auxiliary_loss() override { return routing_.take_loss({}); }
  Weights take_auxiliary_loss_over(const Tensor<bool, D>& is_real) override { return routing_.take_loss(is_real); }

  bool on_step(Progress progress) override { return mask_.follow_schedule(progress); }
  void on_load() override { freeze_mask(); }  // Fine-tuning keeps the stored mask.

  /// Keeps each branch's `units` best-scored units.
  void keep_top(Index units) { mask_.keep_top(units); }
  /// Ends the schedule, with the mask as it is.
  void freeze_mask() { mask_.freeze(); }
  bool is_frozen() const { return mask_.is_frozen(); }
  /// 1 for the units that are kept, and 0 for the rest.
  const Weights& mask() const { return mask_.kept; }

  const DsmfnConfig config;
  const Index width;  ///< Units in each branch

 private:
  bool concatenates() const { return config.combine == Combine::kConcat; }

  StackedLinear<T, D> gate_up_;
  Linear<T, D> down_;
  detail::Router<T, D> router_;
  detail::DsmfnMask<Wide<T>, D> mask_;
  detail::MaskedWeights<T, D> weights_{config, gate_up_, down_, mask_};
  detail::Routing<T, D> routing_{config, weights_};
};

}  // namespace gradus::nn
