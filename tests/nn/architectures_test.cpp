#include "examples/architectures.hpp"

#include "gradus/check/composed_loss.hpp"
#include "gradus/check/gradcheck.hpp"
#include "support/models.hpp"

namespace gradus::testing {
namespace {

std::vector<nn::GptConfig> example_architectures(const std::string& ffn) {
  example::register_architectures<double, Cpu>();
  std::vector<nn::GptConfig> all(4, with_modern_switches(tiny_gpt(ffn)));
  all[0].stack = "sandwich";
  all[1].attention = "gated";
  all[2].stack = "looped:loops=3";
  all[3].stack = "hyper:copies=3";
  return all;
}

TEST_CASE("each example architecture has right gradients, also when it recomputes, and generates with a cache") {
  const auto ids = random_ids({2, 7}), targets = random_ids({2, 7}, 1);
  for (const nn::GptConfig& config : example_architectures(kTop1Dsmfn)) {
    INFO(config.stack, " ", config.attention);
    const nn::Gpt<double> model(config, Rng{1});
    randomise(model);
    CHECK(check::gradcheck({[&] { return model.loss(ids, targets); }, model}, {.small = 0, .samples = 1}).passed());
    model.zero_grad();
    check::composed_loss(model, ids, targets).backward();
    const auto expected = take_gradients(model);
    model.set_recompute(true);
    model.loss(ids, targets).backward();
    const auto recomputed = take_gradients(model);
    CHECK(recomputed.size() == model.parameters().size());
    check_gradients(recomputed, expected, 1e-10);

    const nn::Inference inference(model);
    nn::KvCache<double> cache;
    std::vector<Tensor<double>> parts{model(ids.slice(1, 0, 3), &cache)};
    for (Index t = 3; t < 7; ++t) parts.push_back(model(ids.slice(1, t, t + 1), &cache));
    CHECK_CLOSE(cat(parts, 1), model(ids), 1e-12);
  }
}

TEST_CASE("hyper-connections start as the plain transformer, and two loops are a model of twice the layers") {
  nn::GptConfig config = tiny_gpt("swiglu");
  example::register_architectures<double, Cpu>();
  const auto ids = random_ids({2, 7});
  const auto with_stack = [&](const char* stack) {
    config.stack = stack;
    return nn::Gpt<double>(config, Rng{1});
  };
  CHECK_CLOSE(with_stack("hyper")(ids), with_stack("standard")(ids), 1e-12);

  const auto looped = with_stack("looped");
  config.layers = 4;
  const auto deep = with_stack("standard");
  for (auto parameter : deep.parameters()) {
    if (parameter.name.starts_with("layers.")) parameter.name[7] = parameter.name[7] % 2 == 0 ? '0' : '1';
    parameter.value.detach().copy_(looped.parameter(parameter.name).detach());
  }
  CHECK_SAME(looped(ids), deep(ids));
}

/// It passes nothing on to the layer inside but its input.
struct WrappedAttention : nn::Attention<double> {
  WrappedAttention(const nn::GptConfig& config, const nn::Variant& variant, const nn::Init& init)
      : Attention(init), inner(config, variant, init / "inner") {
    add(inner);
  }
  Tensor<double> forward(const Tensor<double>& x, const nn::Positions<double>& positions) override {
    return inner.forward(x, positions);
  }
  nn::SelfAttention<double> inner;
};

/// It has no blocks, and calls its layer itself.
struct OnlyFfn : nn::Stack<double> {
  OnlyFfn(const nn::GptConfig& config, const nn::Variant& /*variant*/, const nn::Init& init)
      : Stack(init), ffn(nn::make_ffn<double>(config, init / "ffn")) {
    add(ffn);
  }
  Tensor<double> forward(Tensor<double> x, nn::Pass<double>& /*pass*/) override { return (*ffn)(x); }
  std::shared_ptr<nn::Ffn<double>> ffn;
};

TEST_CASE("a wrapper has the switches of the attention inside it") {
  nn::register_variant<WrappedAttention>("wrapped");
  nn::GptConfig config = with_modern_switches(tiny_gpt());
  config.window = 3;
  const nn::Gpt<double> plain(config, Rng{1});
  config.attention = "wrapped";
  const nn::Gpt<double> wrapped(config, Rng{1});
  randomise(plain);
  CHECK_CLOSE(nn::functional_call(wrapped, nn::weights_of(plain), random_ids({2, 7})), plain(random_ids({2, 7})),
              1e-12);
}

TEST_CASE("a layer that a stack calls itself gets its schedule and gives its loss") {
  nn::register_variant<OnlyFfn>("only_ffn");
  nn::GptConfig config = tiny_gpt("dsmfn:mask=learned:active=2");
  config.stack = "only_ffn";
  const nn::Gpt<double> model(config, Rng{1});
  const auto ids = random_ids({2, 7});
  CHECK(model.on_step({10, 10}));
  CHECK(model.loss(ids, ids).item() > cross_entropy(model(ids), ids).item() + 0.009);  // 0.01 times about 1
  model.set_recompute(true);
  CHECK_FAILS(model.loss(ids, ids), "there is nothing to recompute");
}

}  // namespace
}  // namespace gradus::testing
