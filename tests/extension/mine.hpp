#pragma once

#include <gradus/check/register_op.hpp>
#include <gradus/gradus.hpp>

namespace mine {

using namespace gradus;

/// An op: squareplus(x) = (x + √(x² + 4)) / 2
struct Squareplus {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x) {
    return (x + sqrt(x * x + R(4))) / R(2);
  }

  template <Real R>
  GRADUS_HOST_DEVICE static R derivative(R x) {
    return (R(1) + x / sqrt(x * x + R(4))) / R(2);
  }
};

template <Floating T, Device D>
Tensor<T, D> squareplus(const Tensor<T, D>& x) {
  return unary<Squareplus>("squareplus", x);
}

/// A feedforward variant: down(squareplus(gate(x))·up(x))
template <Floating T, Device D>
class SquareplusGlu final : public nn::Ffn<T, D> {
 public:
  SquareplusGlu(const nn::GptConfig& config, const nn::Variant& /*variant*/, const nn::Init& init)
      : nn::Ffn<T, D>(init),
        gate_(config.dim, config.hidden, init / "gate_proj", {false, config.init_deviation}),
        up_(config.dim, config.hidden, init / "up_proj", {false, config.init_deviation}),
        down_(config.hidden, config.dim, init / "down_proj", {false, config.residual_deviation()}) {
    this->add(gate_, up_, down_);
  }

  Tensor<T, D> forward(const Tensor<T, D>& x, const Tensor<T, D>& /*stream*/) override {
    return down_(squareplus(gate_(x)) * up_(x));
  }

 private:
  nn::Linear<T, D> gate_, up_, down_;
};

/// An attention variant: each token sees the last `size` tokens, itself included.
template <Floating T, Device D>
class SlidingWindow final : public nn::SelfAttention<T, D> {
 public:
  static std::vector<nn::Option> options() { return {{"size", "8", "how many tokens each one sees"}}; }

  SlidingWindow(const nn::GptConfig& config, const nn::Variant& variant, const nn::Init& init)
      : nn::SelfAttention<T, D>(config, variant, init), size_(variant.integer("size", 1, 1 << 24)) {}

 private:
  AttentionOptions<T, D> attention_options(Index queries, Index keys) override {
    auto options = nn::SelfAttention<T, D>::attention_options(queries, keys);
    options.window = size_;
    return options;
  }

  Index size_;
};

}  // namespace mine

/// Every app calls this for the element types and the device that it uses.
template <gradus::Floating T, gradus::Device D>
void register_extensions() {
  using namespace gradus;
  check::register_op<T, D>("squareplus", "a w", check::Domain::kAny,
                           [](const auto& x) { return mine::squareplus(x[0]); });
  nn::register_variant<mine::SquareplusGlu<T, D>>("squareplus");
  nn::register_variant<mine::SlidingWindow<T, D>>("window");
}
