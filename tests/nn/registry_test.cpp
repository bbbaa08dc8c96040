#include "support/models.hpp"

namespace gradus::testing {
namespace {

/// y = gain·x, with the gain as an auxiliary loss.
class ScaledCopy : public nn::Ffn<float> {
 public:
  static std::vector<nn::Option> options() { return {{"gain", "1"}}; }

  ScaledCopy(const nn::GptConfig& /*config*/, const nn::Variant& variant, const nn::Init& init)
      : Ffn(init), gain_(add_parameter({"gain", full({}, variant.number("gain", 0, 9))})) {}

  Tensor<float> forward(const Tensor<float>& x, const Tensor<float>& /*stream*/) override { return x * gain_; }
  Tensor<float> take_auxiliary_loss() override { return gain_; }
  bool on_step(nn::Progress progress) override { return progress.step == 3; }

 private:
  Tensor<float> gain_;
};

/// Each token sees only itself.
struct Inward : nn::SelfAttention<float> {
  using SelfAttention::SelfAttention;
  AttentionOptions<float> attention_options(Index queries, Index /*keys*/) override {
    return {.mask = eye<bool>(queries)};
  }
};

TEST_CASE("a user's feedforward variant gets its options, its hook and its auxiliary loss") {
  nn::register_variant<ScaledCopy>("scaled");
  CHECK(nn::resolve(tiny_gpt("scaled")).ffn == "scaled:gain=1");
  const nn::Gpt<float> model(tiny_gpt("scaled:gain=2.5"), Rng{1});
  CHECK_VALUES(model.parameter("layers.1.mlp.gain"), 2.5);
  CHECK(model.on_step({3, 10}));
  CHECK_FALSE(model.on_step({4, 10}));

  const auto ids = random_ids({2, 5});
  const auto in_training = model.loss(ids, ids);
  in_training.backward();
  CHECK(nn::missing_gradients(model.parameters()).empty());
  model.eval();
  CHECK_CLOSE(in_training, model.loss(ids, ids) + 2 * 2.5, kTolerance<float>);
  CHECK_FAILS(nn::register_variant<ScaledCopy>("swiglu"), "already registered as 'swiglu'");
}

TEST_CASE("a user's attention variant is the one that runs") {
  nn::register_variant<Inward>("inward");
  auto config = tiny_gpt();
  config.attention = "inward";
  const nn::Gpt<float> model(config, Rng{1});
  const auto ids = random_ids({1, 6});
  CHECK_CLOSE(model(ids), model(ids.transpose()), kTolerance<float>);
}

}  // namespace
}  // namespace gradus::testing
