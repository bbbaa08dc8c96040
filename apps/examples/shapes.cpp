// A small convolutional network that tells discs, squares and crosses apart in noisy pictures.

#include <gradus/all_ops.hpp>

#include "inputs.hpp"

using namespace gradus;

int main(int argc, char** argv) try {
  const Index steps = 200, batch = 32, count = (steps + 10) * batch, side = 16;
  Rng rng{1};
  const auto labels = randint(0, 3, {count}, rng);
  const auto uniform = [&](double low, double high) {
    return rand<float>({count, 1, 1}, rng) * (high - low) + low;
  };
  const auto dx = abs(arange<float>(side) - uniform(6, 9)),
             dy = abs(arange<float>(side).unsqueeze(1) - uniform(6, 9));
  const auto radius = uniform(4, 6);
  const auto box = maximum(dx, dy) < radius;
  const auto kinds = stack({dx * dx + dy * dy < radius * radius, box, box & (minimum(dx, dy) < 1)}, 1);
  const auto images = cast<float>(index(kinds, {arange(count), labels})).unsqueeze(1) +
                      0.1 * randn<float>({count, 1, side, side}, rng);

  const nn::Sequential<float> net(nn::Conv2d<float>(1, 8, 3, rng, {.padding = 1}), nn::ReLU{}, nn::MaxPool2d{2},
                                  nn::Conv2d<float>(8, 16, 3, rng, {.padding = 1}), nn::ReLU{}, nn::AvgPool2d{4},
                                  nn::Flatten{}, nn::Linear<float>(64, 3, rng));
  example::save_inputs(argc, argv, net, {{"images", images}, {"labels", cast<float>(labels)}});

  optim::AdamW optimizer(net.parameters(), {.lr = 0.01, .weight_decay = 0});
  for (Index step = 0; step < steps; ++step) {
    const Index first = step * batch;
    const auto loss =
        cross_entropy(net(images.slice(0, first, first + batch)), labels.slice(0, first, first + batch));
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
    example::print_loss(step, loss);
  }

  const NoGrad no_grad;
  const auto guesses = argmax(net(images.slice(0, steps * batch, count)), 1);
  const float accuracy = mean(cast<float>(guesses == labels.slice(0, steps * batch, count))).item();
  fmt::print("It gets {:.1f}% of new pictures right\n", 100 * accuracy);
  return accuracy > 0.95 ? 0 : 1;
} catch (const std::exception& error) {
  return example::report_error(error);
}
