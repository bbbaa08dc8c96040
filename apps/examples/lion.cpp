// Fits a curve with the optimiser of lion.hpp, in two groups and with clipping.

#include "lion.hpp"

#include "inputs.hpp"

using namespace gradus;

int main(int argc, char** argv) try {
  const Index steps = 2000;
  Rng rng{1};
  const nn::Linear<float> first(1, 32, rng), second(32, 1, rng);
  const nn::Sequential<float> net(first, nn::Tanh{}, second);
  const auto x = linspace(-3, 3, 128).unsqueeze(1), y = sin(2 * x);
  example::save_inputs(argc, argv, net, {{"x", x}, {"y", y}});

  optim::Optimizer<float> optimizer;
  optimizer.add_group(first.parameters(), example::Lion{.lr = 0.02, .weight_decay = 0});
  optimizer.add_group(second.parameters(), example::Lion{.lr = 0.005, .weight_decay = 0.1});
  for (Index step = 0; step < steps; ++step) {
    const auto loss = mse_loss(net(x), y);
    loss.backward();
    optimizer.set_lr_factor(1 - static_cast<double>(step) / steps);
    optimizer.clip_grad_norm(0.5);
    optimizer.step();
    optimizer.zero_grad();
    example::print_loss(step, loss);
  }

  const float error = mse_loss(net(x), y).item();
  fmt::print("The mean squared error is {:.1e}\n", error);
  return error < 0.005 ? 0 : 1;
} catch (const std::exception& error) {
  return example::report_error(error);
}
