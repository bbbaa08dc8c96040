#pragma once

// The SwiGLU feedforward layer, as in Llama.

#include "gradus/nn/linear.hpp"
#include "gradus/nn/sublayer.hpp"
#include "gradus/ops/gated.hpp"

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
    this->add(gate_up_.parts[0], gate_up_.parts[1], down_);
  }

  Tensor<T, D> forward(const Tensor<T, D>& x, const Tensor<T, D>& /*stream*/) override {
    return add_to_stream(x, {});
  }

  Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const Tensor<T, D>& stream) override {
    return down_.on_remade([gate_up = Saved(gate_up_(x))] { return tap("units", gated<Silu>(*gate_up)); }, stream);
  }

 private:
  StackedLinear<T, D> gate_up_;
  Linear<T, D> down_;
};

}  // namespace gradus::nn
