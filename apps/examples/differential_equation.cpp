// A physics-informed network: it solves u'' = -π²·sin(πx) with u(0) = u(1) = 0, and never sees the solution
// sin(πx).

#include <gradus/gradus.hpp>
#include <numbers>

#include "inputs.hpp"

using namespace gradus;

int main(int argc, char** argv) try {
  const double pi = std::numbers::pi;
  const Index steps = 1500;
  Rng rng{1};
  const nn::Sequential<float> u(nn::Linear<float>(1, 32, rng), nn::Tanh{}, nn::Linear<float>(32, 32, rng),
                                nn::Tanh{}, nn::Linear<float>(32, 1, rng));
  const auto x = linspace(0, 1, 64).unsqueeze(1).requires_grad(), ends = linspace(0, 1, 2).unsqueeze(1);
  example::save_inputs(argc, argv, u, {{"x", x}});

  // Each output depends on its own input alone, so the gradient of their sum holds all the derivatives.
  const auto derivative = [&](const Tensor<float>& y) { return grad(sum(y), x, {.create_graph = true})[0]; };

  optim::AdamW optimizer(u.parameters(), {.lr = 0.005, .weight_decay = 0});
  for (Index step = 0; step < steps; ++step) {
    const auto residual = derivative(derivative(u(x))) + pi * pi * sin(pi * x);
    const auto loss = mean(square(residual)) + 10 * mean(square(u(ends)));
    loss.backward();
    optimizer.set_lr_factor(1 - static_cast<double>(step) / steps);
    optimizer.step();
    optimizer.zero_grad();
    example::print_loss(step, loss);
  }

  const float error = max(abs(u(x) - sin(pi * x))).item();
  fmt::print("The largest error against sin(πx) is {:.1e}\n", error);
  return error < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  return example::report_error(error);
}
