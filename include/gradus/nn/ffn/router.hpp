#pragma once

// DSMFN's router, which weighs the branches for each token.

#include <optional>

#include "gradus/nn/ffn/dsmfn_config.hpp"
#include "gradus/nn/linear.hpp"
#include "gradus/ops/activation.hpp"
#include "gradus/ops/fused/norm.hpp"
#include "gradus/ops/fused/softmax.hpp"

namespace gradus::detail {

/// α = softmax(f([μ, σ]) + W·x). The paper has the first term alone. With neither, α is uniform.
template <Floating T, Device D>
class Router : public nn::Module<T, D> {
 public:
  using Weights = Tensor<Wide<T>, D>;

  Router(const nn::DsmfnConfig& config, Index dim, const nn::Init& init)
      : nn::Module<T, D>(init), branches_(config.branches) {
    // α starts uniform, or nearly so where the largest must be chosen.
    nn::LinearOptions last{.deviation = config.active > 0 ? 0.02 : 0, .role = nn::Role::kOther};
    if (config.has_router) {
      const auto& first =
          in_.emplace(2, config.router_hidden, init / "router_in", nn::LinearOptions{.role = last.role});
      out_.emplace(config.router_hidden, branches_, init / "router_out", last);
      if (config.router_gain != 1) magnify(first, config);
    }
    last.bias = false;
    if (config.has_linear_router) linear_.emplace(dim, branches_, init / "router_linear", last);
    this->add(in_, out_, linear_);
    if (config.router_lr == 0) return;
    ModuleInternals::visit(*this, [&](auto& members, const std::string& /*prefix*/) {
      for (auto& parameter : members.parameters) parameter.adam_lr = config.router_lr;
    });
  }

  /// [..., dim] gives [..., branches]. μ and σ are those of `described`.
  Weights operator()(const Tensor<T, D>& x, const Tensor<T, D>& described) const {
    Weights logits;
    if (linear_) logits = cast<Wide<T>>((*linear_)(x));
    if (in_ && out_) logits = (*out_)(silu((*in_)(mean_and_deviation(described))), logits);
    if (logits.defined()) return softmax(logits);
    return full<Wide<T>, D>(x.shape().with(-1, branches_), 1.0 / static_cast<double>(branches_));
  }

 private:
  static void magnify(const nn::Linear<Wide<T>, D>& first, const nn::DsmfnConfig& config) {
    const Weights weight = first.weight.detach(), bias = first.bias.detach();
    // After a norm σ is near 1, so the gain applies to σ - 1.
    if (!config.routes_on_residual) bias.copy_(bias + weight.select(1, 1) * (1 - config.router_gain));
    weight.copy_(weight * config.router_gain);
  }

  Index branches_;
  std::optional<nn::Linear<Wide<T>, D>> in_, out_;
  std::optional<nn::Linear<T, D>> linear_;
};

}  // namespace gradus::detail
