#pragma once

// The two-layer feedforward block, with any activation.

#include "gradus/nn/gpt/sublayer.hpp"
#include "gradus/nn/linear.hpp"
#include "gradus/ops/activation.hpp"
#include "gradus/ops/fused/gelu_mlp.hpp"

namespace gradus::nn {

/// down(act(up(x))), with biases in the GPT-2 layout. With GeluTanh it is "gelu", and with ReluSquared "relu2".
template <class Activation, Floating T, Device D = Cpu>
class Mlp final : public Ffn<T, D> {
 public:
  Mlp(const GptConfig& config, const Variant& /*variant*/, const Init& init)
      : Ffn<T, D>(init),
        up_(config.dim, config.hidden, init / "up_proj",
            {.bias = config.is_gpt2(), .deviation = config.init_deviation}),
        down_(config.hidden, config.dim, init / "down_proj",
              {.bias = config.is_gpt2(), .deviation = config.residual_deviation()}) {
    this->add(up_, down_);
  }

  Tensor<T, D> forward(const Tensor<T, D>& x, const Tensor<T, D>& /*residual*/) override {
    return add_to_stream(x, {});
  }

  Tensor<T, D> add_to_stream(const Tensor<T, D>& x, const Tensor<T, D>& residual) override {
    if constexpr (std::same_as<Activation, GeluTanh> && detail::HasEpilogues<D, T>) {
      // An observer, such as a tap or a gradient check, must see the same ops on every device.
      if (detail::autograd_state().observer == nullptr && !detail::is_unfused() && !up_.is_adapted() &&
          !down_.is_adapted())
        return detail::gelu_mlp(x, up_.weight, up_.bias, down_.weight, down_.bias, residual);
    }
    return down_(tap("units", unary<Activation>("activation", up_(x))), residual);
  }

 private:
  Linear<T, D> up_, down_;
};

}  // namespace gradus::nn
