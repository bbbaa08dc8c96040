#pragma once

// A selective state-space layer, after Mamba (Gu and Dao, 2023), in the place of attention.

#include <gradus/all_ops.hpp>

namespace example {

using namespace gradus;

/// Each channel has a small state h = exp(-Δ·rate)·h + Δ·u·B, read out by C. Δ, B and C depend on the token.
template <Floating T, Device D>
class StateSpace final : public nn::Attention<T, D> {
 public:
  static std::vector<nn::Option> options() { return {{"states", "4", "numbers in each channel's state"}}; }

  StateSpace(const nn::GptConfig& config, const nn::Variant& variant, const nn::Init& init)
      : nn::Attention<T, D>(init),
        states_(variant.integer("states", 1, 256)),
        in_(config.dim, 3 * config.dim + 2 * states_, init / "in_proj", {.bias = false}),
        out_(config.dim, config.dim, init / "out_proj", {false, config.residual_deviation()}),
        log_rates_(this->add_parameter(
            {"log_rates", repeat(linspace<Wide<T>, D>(-3, 0, states_), {config.dim, 1}), nn::Role::kOther})) {
    this->add(in_, out_);
  }

  Tensor<T, D> forward(const Tensor<T, D>& x, const nn::Positions<T, D>& positions) override {
    const Index dim = x.size(2);
    const auto parts = split(in_(x), {dim, dim, dim, states_, states_}, -1);
    const auto u = silu(parts[0]), gate = silu(parts[1]), delta = softplus(parts[2]);
    if (this->is_reporting()) this->report("delta", mean(delta));

    auto decay = exp(-delta.unsqueeze(-1) * cast<T>(exp(log_rates_)));  // [batch, time, dim, states]
    if (const auto starts = positions.document_starts(); starts.defined())
      decay = decay * (starts != arange<Index, D>(x.size(1))).unsqueeze(-1).unsqueeze(-1);

    const bool continues = positions.cache != nullptr && !positions.cache->state.empty();
    const auto h = linear_recurrence(decay, einsum("btd,btn->btdn", delta * u, parts[3]), 1,
                                     continues ? positions.cache->state[0] : Tensor<T, D>{});
    if (positions.cache != nullptr) positions.cache->state = {h.select(1, -1).clone()};
    return out_(einsum("btdn,btn->btd", h, parts[4]) * gate);
  }

 private:
  Index states_;
  nn::Linear<T, D> in_, out_;
  Tensor<Wide<T>, D> log_rates_;
};

}  // namespace example
