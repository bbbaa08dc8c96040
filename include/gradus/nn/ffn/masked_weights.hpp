#pragma once

// DSMFN's matrices with the mask folded in, so that it is applied once for all tokens.

#include <utility>

#include "gradus/nn/ffn/pruning.hpp"
#include "gradus/nn/linear.hpp"
#include "gradus/ops/index.hpp"

namespace gradus::detail {

template <Floating T, Device D>
class MaskedWeights {
 public:
  using Weights = Tensor<Wide<T>, D>;
  struct Folded {
    Weights gate_up, down;
  };

  /// They must outlive it.
  MaskedWeights(const nn::DsmfnConfig& config, const nn::StackedLinear<T, D>& gate_up, const nn::Linear<T, D>& down,
                const DsmfnMask<Wide<T>, D>& mask)
      : config_(config), gate_up_(gate_up), down_(down), mask_(mask) {}

  /// False if something needs every unit, or needs the layers themselves.
  bool can_fold() const {
    return !nn::is_tapped<T, D>("units") && !is_unfused() && !gate_up_.is_adapted() && !down_.is_adapted();
  }

  /// Every unit's gate, times a real mask, and its up: [..., 2·branches·width].
  Tensor<T, D> gate_up(const Tensor<T, D>& x) {
    if (!config_.scales_gate()) return gate_up_(x);
    if (can_fold()) return linear(x, folded().gate_up);
    return cast<T>(cast<Wide<T>>(gate_up_(x)) * mask_.factors());
  }

  /// The whole layer, on the units that a compact mask keeps.
  Tensor<T, D> run_compact(const Tensor<T, D>& x, const Weights& alpha, const Tensor<T, D>& residual) {
    const auto [gate_up, down] = folded();
    auto units = gated_branches<Silu>(linear(x, gate_up), alpha, mask_.binary_of_active());
    if (config_.combine == Combine::kSum) units = index_sum(units, -1, mask_.active.in_branch, mask_.kept.size(1));
    return linear(units, down, {}, residual);
  }

  bool is_compact() const { return mask_.is_compact(); }

  /// With the mask as factors of their rows, or with units left out. Inference caches them until a weight changes.
  Folded folded() {
    Index version = is_compact() ? 1 : 0;
    bool may_cache = !is_grad_enabled();
    for (const Weights* source :
         {&gate_up_.parts[0].weight, &gate_up_.parts[1].weight, &down_.weight, &mask_.kept, &mask_.scores}) {
      if (!source->defined()) continue;
      version += 2 * source->version();
      may_cache = may_cache && !Internals::is_substituted<Wide<T>, D>(*source);
    }
    if (!may_cache) return fold();
    const std::lock_guard lock(cache_mutex());
    if (std::exchange(cached_version_, version) != version) cached_ = fold();
    return cached_;
  }

 private:
  Folded fold() const {
    Weights gate_up = gate_up_.weight();
    if (config_.scales_gate()) {
      gate_up = gate_up * mask_.factors().unsqueeze(1);
    } else if (config_.mask != nn::DsmfnConfig::Mask::kNone && !is_compact()) {
      gate_up = gate_up * cat({ones_like(mask_.kept), mask_.binary()}).reshape({-1, 1});
    }
    if (!is_compact()) return {gate_up, down_.weight};
    gate_up = index_select(gate_up, 0, mask_.active.gate_up_rows);
    const bool concatenates = config_.combine == Combine::kConcat;
    if (!concatenates && config_.active == 0) return {gate_up, down_.weight};
    return {gate_up, index_select(down_.weight, 1, concatenates ? mask_.active.units : mask_.active.in_branch)};
  }

  const nn::DsmfnConfig& config_;
  const nn::StackedLinear<T, D>& gate_up_;
  const nn::Linear<T, D>& down_;
  const DsmfnMask<Wide<T>, D>& mask_;
  Index cached_version_ = -1;
  Folded cached_;
};

}  // namespace gradus::detail
