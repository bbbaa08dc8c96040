// MAML (Finn, Abbeel and Levine, 2017): learns weights from which one gradient step fits a new sine wave.

#include <gradus/gradus.hpp>

#include "inputs.hpp"

using namespace gradus;

int main(int argc, char** argv) try {
  const Index steps = 600, tasks = 8, shots = 10;
  Rng rng{1};
  const nn::Sequential<float> net(nn::Linear<float>(1, 40, rng), nn::ReLU{}, nn::Linear<float>(40, 40, rng),
                                  nn::ReLU{}, nn::Linear<float>(40, 1, rng));

  // Each task has points to adapt on, and others to be judged on. The last 8 steps' tasks are for testing.
  const auto x = rand<float>({steps + 8, tasks, 2, shots, 1}, rng) * 10 - 5;
  const auto amplitude = rand<float>({steps + 8, tasks, 1, 1, 1}, rng) * 4.9 + 0.1;
  const auto y = amplitude * sin(x + rand<float>(amplitude.shape(), rng) * 3.14159);
  example::save_inputs(argc, argv, net, {{"x", x}, {"y", y}});

  const auto loss_after_adapting = [&](Index step, double inner_lr) {
    auto total = zeros({});
    for (Index task = 0; task < tasks; ++task) {
      const auto inputs = x[step][task], targets = y[step][task];
      auto weights = nn::weights_of(net);
      const auto grads = grad(mse_loss(net(inputs[0]), targets[0]), weights, {.create_graph = true});
      for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = weights[i] - inner_lr * grads[i];
      total = total + mse_loss(nn::functional_call(net, weights, inputs[1]), targets[1]) / tasks;
    }
    return total;
  };

  optim::AdamW optimizer(net.parameters(), {.lr = 0.005, .weight_decay = 0});
  for (Index step = 0; step < steps; ++step) {
    const auto loss = loss_after_adapting(step, 0.01);
    loss.backward();  // Through the inner gradient too
    optimizer.step();
    optimizer.zero_grad();
    example::print_loss(step, loss);
  }

  double before = 0, after = 0;
  for (Index step = steps; step < steps + 8; ++step) {
    before += loss_after_adapting(step, 0).item() / 8;
    after += loss_after_adapting(step, 0.01).item() / 8;
  }
  fmt::print("On new waves, one step lowers the squared error from {:.2f} to {:.2f}\n", before, after);
  return after < before / 2 ? 0 : 1;
} catch (const std::exception& error) {
  return example::report_error(error);
}
