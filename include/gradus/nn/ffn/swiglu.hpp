#pragma once

// The SwiGLU feedforward layer, as in Llama.

#include "gradus/nn/gpt/sublayer.hpp"
#include "gradus/nn/linear.hpp"
#include "gradus/ops/fused/gated.hpp"

namespace gradus::nn {

/// down(silu(gate(x))·up(x))
template <Floating T, Device D = Cpu>
class SwiGlu final : public Ffn<T, D> {
 public:
  /// Three matrices of 8/3·dim have about the parameters of two of 4·dim.
  static Index usual_hidden(Index dim, const Variant& /*variant*/) { return detail::round_up(8 * dim / 3, 64); }

  SwiGlu(const GptConfig& config, const Variant& /*variant*/, const Init& init)
      : Ffn<T, D>(init),
        gate_up_(config.dim, {{config.hidden, init / "gate_proj"}, {config.hidden, init / "up_proj"}},
                 {.bias = false, .deviation = config.init_deviation}),
        down_(config.hidden, config.dim, init / "down_proj",
              {.bias = false, .deviation = config.residual_deviation()}) {
    this->add(gate_up_, down_);
  }

  Tensor<T, D> forward(const Tensor<T, D>& x, const Tensor<T, D>& /*residual*/) override {
    return add_to_stream(x, {});
  }

  Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const Tensor<T, D>& residual) override {
    return down_.on_recomputed([gate_up = Saved(gate_up_(x))] { return tap("units", gated<Silu>(*gate_up)); },
                               residual);
  }

 private:
  StackedLinear<T, D> gate_up_;
  Linear<T, D> down_;
};

}  // namespace gradus::nn
