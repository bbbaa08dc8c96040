// Trains a GPT whose attention is the layer of state_space.hpp to count in steps that it must work out from earlier
// tokens, and then generates from the layer's state.

#include "state_space.hpp"

#include "inputs.hpp"

using namespace gradus;

int main(int argc, char** argv) try {
  const Index steps = 200, batch = 16, time = 12, vocab = 8;
  Rng rng{1};
  nn::register_variant<example::StateSpace<float, Cpu>>("state_space");
  const nn::Gpt<float> model(
      {.vocab = vocab, .context = time, .layers = 1, .dim = 32, .ffn = "swiglu", .attention = "state_space"}, rng);

  const auto firsts = randint(0, vocab, {steps, batch, 1}, rng), strides = randint(1, 4, {steps, batch, 1}, rng);
  const auto tokens = (firsts + strides * arange(time + 1)) % vocab;
  example::save_inputs(argc, argv, model, {{"tokens", cast<float>(tokens)}});

  optim::AdamW optimizer(model.parameters(), {.lr = 0.01, .weight_decay = 0});
  for (Index step = 0; step < steps; ++step) {
    const auto loss = model.loss(tokens[step].slice(1, 0, time), tokens[step].slice(1, 1, time + 1));
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
    example::print_loss(step, loss);
  }

  nn::Generator generator(model, {0, 3}, {.temperature = 0});
  bool is_right = true;
  fmt::print("After 0 3, modulo 8, come");
  for (Index position = 2; position < 8; ++position) {
    const Index id = generator.next();
    is_right = is_right && id == 3 * position % vocab;
    fmt::print(" {}", id);
  }
  fmt::print("\n");
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  return example::report_error(error);
}
