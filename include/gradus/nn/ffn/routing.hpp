#pragma once

// DSMFN with `active`: each token computes only its branches of largest α, as in a mixture of experts.

#include <optional>

#include "gradus/nn/ffn/dispatch.hpp"
#include "gradus/nn/ffn/masked_weights.hpp"

namespace gradus::detail {

template <Floating T, Device D>
class Routing {
 public:
  using Weights = Tensor<Wide<T>, D>;

  /// They must outlive it.
  Routing(const nn::DsmfnConfig& config, MaskedWeights<T, D>& weights) : config_(config), weights_(weights) {}

  /// α with zeros for the branches that were not chosen, for a pass that computes them all.
  Weights sparse_alpha(const Weights& alpha, bool is_training) {
    const auto dispatch = choose(alpha, is_training);
    return dispatch.by_branch(kept_weights(dispatch)).reshape(alpha.shape());
  }

  /// The whole layer, with each branch on the tokens that chose it.
  Tensor<T, D> run(const Tensor<T, D>& x, const Weights& alpha, const Tensor<T, D>& residual, bool is_training) {
    const auto dispatch = choose(alpha, is_training);
    const Weights kept = kept_weights(dispatch);
    const Index dim = x.size(-1);
    const Shape rows{kept.size(0), dim};
    const auto tokens = x.reshape(rows), base = residual.defined() ? residual.reshape(rows) : residual;
    const auto [gate_up, down] = weights_.folded();
    const auto values = dispatch.multiply(dispatch.send(tokens), gate_up.reshape({2, config_.branches, -1, dim}));
    const auto units = gated_branches<Silu>(values, dispatch.by_slot(kept));
    if (config_.combine == Combine::kSum && !weights_.is_compact())
      return linear(dispatch.collect(units), down, {}, base).reshape(x.shape());
    const auto down_by_branch = down.reshape({dim, config_.branches, -1}).transpose(0, 1);
    return dispatch.collect(dispatch.multiply(units, down_by_branch), base).reshape(x.shape());
  }

  /// The term that spreads the latest pass's tokens over the branches; or undefined.
  Weights take_loss(const Tensor<bool, D>& is_real) {
    std::unique_lock lock(cache_mutex());
    const auto dispatch = std::exchange(latest_, std::nullopt);
    lock.unlock();
    return dispatch ? dispatch->imbalance(is_real) * config_.balance : Weights{};
  }

 private:
  Dispatch<Wide<T>, D> choose(const Weights& alpha, bool is_training) {
    Dispatch<Wide<T>, D> dispatch(alpha.reshape({-1, config_.branches}), config_.active);
    if (is_training && config_.balance > 0) {
      const std::lock_guard lock(cache_mutex());
      latest_.emplace(dispatch);
    }
    return dispatch;
  }

  Weights kept_weights(const Dispatch<Wide<T>, D>& dispatch) const {
    return dispatch.kept_weights(config_.combine == Combine::kConcat ? config_.active : 1);
  }

  const nn::DsmfnConfig& config_;
  MaskedWeights<T, D>& weights_;
  std::optional<Dispatch<Wide<T>, D>> latest_;
};

}  // namespace gradus::detail
