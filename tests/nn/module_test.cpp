#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a sequence names its parts' parameters, and applies them in turn") {
  Rng rng{1};
  const nn::Linear<float> first(3, 4, rng), last(4, 2, rng, {.bias = false});
  const nn::Sequential<float> model(first, nn::ReLU{}, nn::LayerNorm<float>(4), last);
  std::string names;
  for (const auto& parameter : model.parameters()) names += parameter.name + " ";
  CHECK(names == "0.weight 0.bias 2.weight 2.bias 3.weight ");
  CHECK(model.parameter_count() == 12 + 4 + 8 + 8);
  const auto x = randn({5, 3}, rng);
  CHECK_SAME(model(x), linear(layer_norm(relu(linear(x, first.weight, first.bias))), last.weight));
  CHECK_FAILS(model.parameter("1.weight"), "no parameter called '1.weight'");
}

TEST_CASE("eval mode reaches every part, and an inference scope ends") {
  const nn::Sequential<float> model(nn::Dropout<float>(0.5, Rng{1}));
  const auto x = ones({64});
  {
    const nn::Inference inference(model);
    CHECK_SAME(model(x), x);
    CHECK_FALSE(is_grad_enabled());
  }
  CHECK(any(model(x) == 0).item());
}

TEST_CASE("an inference scope leaves each part in the mode that it had") {
  const nn::Dropout<float> off(0.5, Rng{1}), on(0.5, Rng{2});
  const nn::Sequential<float> model(off, on);
  for (const bool whole_trains : {true, false}) {
    model.train(whole_trains);
    off.eval();
    on.train();
    {
      const nn::Inference inference(model);
      CHECK_FALSE(on.is_training());
    }
    CHECK(model.is_training() == whole_trains);
    CHECK_FALSE(off.is_training());
    CHECK(on.is_training());
  }
}

TEST_CASE("stacked layers equal the layers side by side, before and after a change") {
  const nn::Init init{Rng{1}};
  const nn::StackedLinear<bf16> stacked(3, {{2, init / "a"}, {5, init / "b"}});
  const auto x = tensor<bf16>({1, 2, 3});
  CHECK_SAME(stacked(x), cat({nn::Linear<bf16>(3, 2, init / "a")(x), nn::Linear<bf16>(3, 5, init / "b")(x)}));
  stacked.parts[1].weight.detach().fill_(1);
  stacked.parts[1].bias.detach().fill_(1);
  CHECK_SAME(stacked(x).slice(0, 2, 7), Values(5, 7));
}

}  // namespace
}  // namespace gradus::testing
