#include "support/models.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("capturing changes neither the loss nor the gradients") {
  for (const auto& [ffn, arch] :
       {std::pair{kLearnedDsmfn, "llama"}, {"dsmfn", "llama"}, {"swiglu", "llama"}, {"gelu", "gpt2"}}) {
    nn::GptConfig config = tiny_gpt(ffn, arch);
    config.dropout = 0.2;
    const auto ids = random_ids({2, 7});
    const auto passes_of = [&](const nn::Gpt<float>& model) {
      model.on_step({99, 100});
      const auto loss = model.loss(ids, ids);
      loss.backward();
      return loss;
    };
    const nn::Gpt<float> plain(config, Rng{1}), watched(config, Rng{1});
    nn::Activations activations;
    CHECK_CLOSE(activations.capture("*").run([&] { return passes_of(watched); }), passes_of(plain), 1e-5);
    auto gradients = take_gradients(watched);
    // Softmax ignores a shift of all scores, so the true gradient of the keys' bias is 0, and ours is rounding.
    std::erase_if(gradients, [](const auto& entry) { return entry.first.ends_with("k_proj.bias"); });
    check_gradients(gradients, take_gradients(plain), 1e-4);
  }
}

TEST_CASE("the captured activations are the parts that the model is made of") {
  const nn::Gpt<float> model(tiny_gpt(), Rng{1});
  const auto ids = random_ids({1, 5});
  nn::Activations seen;
  const auto logits = seen.capture("embeddings").capture("layers.*").run([&] { return model(ids); });
  CHECK(seen.names().size() == 1 + 2 * 8);
  CHECK_CLOSE(seen["layers.0.middle"], seen["embeddings"] + seen["layers.0.self_attn.output"], 1e-6);
  CHECK_CLOSE(seen["layers.1.output"], seen["layers.1.middle"] + seen["layers.1.mlp.output"], 1e-6);
  CHECK_CLOSE(seen["layers.1.mlp.output"],
              linear(seen["layers.1.mlp.units"], model.parameter("layers.1.mlp.down_proj.weight")), 1e-6);
  CHECK_SAME(model.logits_of(model.final_norm()(seen["layers.1.output"])), logits);
  CHECK_CLOSE(seen["layers.0.mlp.branch_weights"], Values(5 * 4, 0.25), 1e-6);

  const auto weights = seen["layers.1.self_attn.weights"];
  CHECK(weights.shape() == Shape{1, 4, 5, 5});
  CHECK_CLOSE(sum(weights, -1), Values(4 * 5, 1), 1e-6);
  CHECK_SAME(tril(weights), weights);

  sum(logits).backward();  // The stream is a sum, so both of its terms get its gradient.
  CHECK_SAME(seen["layers.1.mlp.output"].grad(), seen["layers.1.output"].grad());
}

TEST_CASE("ablating a head equals zeroing its columns of the output projection, with recomputation too") {
  nn::Gpt<float> model(tiny_gpt("swiglu"), Rng{1});
  const auto ids = random_ids({2, 6});
  model.set_recompute(true);
  nn::Activations activations;
  activations.replace("layers.1.self_attn.heads", [](const auto& heads) {
    return heads * tensor({4, 1}, {1, 1, 0, 1});
  });
  const auto ablated = activations.run([&] { return model.loss(ids, ids); });
  ablated.backward();
  const Values gradient = take_gradients(model).at("embed_tokens.weight");

  model.parameter("layers.1.self_attn.o_proj.weight").detach().slice(1, 12, 18).fill_(0);
  const auto expected = model.loss(ids, ids);
  expected.backward();
  CHECK_CLOSE(ablated, expected, 1e-6);
  CHECK_CLOSE(gradient, take_gradients(model).at("embed_tokens.weight"), 1e-5);
}

TEST_CASE("patching in another prompt's stream gives that prompt's logits, in bf16 too") {
  const nn::Gpt<bf16> model(tiny_gpt(), Rng{1});
  const NoGrad no_grad;
  nn::Activations donor, patch;
  const auto expected = donor.capture("layers.0.output").run([&] { return model(random_ids({1, 6}, 1)); });
  patch.replace("layers.0.output", [&](const auto& /*own*/) { return donor["layers.0.output"]; });
  CHECK_SAME(patch.run([&] { return model(random_ids({1, 6}, 2)); }), expected);
  CHECK(values(model(random_ids({1, 6}, 2))) != values(expected));
}

TEST_CASE("with a cache, the weights are the newest token's row") {
  const nn::Gpt<float> model(tiny_gpt(), Rng{1});
  const NoGrad no_grad;
  const auto ids = random_ids({1, 6});
  const std::string name = "layers.1.self_attn.weights";
  nn::Activations whole, last;
  whole.capture(name).run([&] { model(ids); });
  nn::KvCache<float> cache;
  model(ids.slice(1, 0, 5), &cache);
  last.capture(name).run([&] { model(ids.slice(1, 5, 6), &cache); });
  CHECK_CLOSE(last[name], whole[name].select(2, 5), 1e-5);
}

TEST_CASE("a mistyped name or a wrong shape is an error") {
  const nn::Gpt<float> model(tiny_gpt(), Rng{1});
  const auto pass = [&] { model(random_ids({1, 4})); };
  const auto first_row = [](const Tensor<float>& x) { return x[0]; };
  CHECK_FAILS(nn::Activations<>().replace("layers.2.output", first_row).run(pass),
              "no activation matches 'layers.2.output'");
  CHECK_FAILS(nn::Activations<>().replace("embeddings", first_row).run(pass), "must be [1, 4, 24]; got [4, 24]");
  CHECK_FAILS(nn::Activations<>()["embeddings"], "'embeddings' was not captured");
}

}  // namespace
}  // namespace gradus::testing
