// Trains a Gpt with a feedforward layer of its own. compile_time.py times its build.

#include <gradus/data/token_file.hpp>
#include <gradus/gradus.hpp>
#include <gradus/train/trainer.hpp>

using namespace gradus;

class TanhGlu final : public nn::Ffn<float> {
 public:
  TanhGlu(const nn::GptConfig& config, const nn::Variant& /*variant*/, const nn::Init& init)
      : Ffn(init),
        gate_(config.dim, config.hidden, init / "gate_proj"),
        up_(config.dim, config.hidden, init / "up_proj"),
        down_(config.hidden, config.dim, init / "down_proj") {
    add(gate_, up_, down_);
  }

  Tensor<float> forward(const Tensor<float>& x, const Tensor<float>& /*stream*/) override {
    return down_(tanh(gate_(x)) * up_(x));
  }

 private:
  nn::Linear<float> gate_, up_, down_;
};

int main() {
  nn::register_variant<TanhGlu>("tanh_glu");
  const nn::Gpt<float> model({.vocab = 50, .context = 8, .layers = 1, .dim = 32, .ffn = "tanh_glu"}, Rng{1});
  const data::Loader loader(data::as_token_stream(arange(50).to_vector()), 8, Rng{2});
  train::Trainer trainer(model, {.steps = 40, .batch = 4}, loader);
  double loss = 0;
  for (Index step = 0; step < 40; ++step) loss = trainer.step(step).loss;
  fmt::print("loss {:.3f}\n", loss);
  return loss < 1 ? 0 : 1;  // Guessing gives ln 50 = 3.9.
}
