#include "gradus/nn/lora.hpp"

#include "gradus/check/composed_loss.hpp"
#include "support/models.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("an adapter starts as nothing, and then follows W + scale·B·A, on any layers") {
  const auto ids = random_ids({2, 12}), targets = random_ids({2, 12}, 1);
  for (const char* ffn : {"swiglu", "gelu", "dsmfn:mask=random", kTop1Dsmfn}) {
    for (const auto& layers : std::vector<std::vector<std::string>>{{}, {"k_proj", "layers.1.mlp.up_proj"}}) {
      INFO(ffn, layers.size());
      nn::GptConfig config = tiny_gpt(ffn);
      config.head_size = 8;
      config.qk_norm = config.qkv_bias = true;
      config.window = 5;
      config.window_pattern = "LS";
      nn::Gpt<double> model(config, Rng{});
      const double before = model.loss(ids, targets).item();
      nn::add_lora(model, {.rank = 3, .alpha = 5, .targets = layers}, Rng{1});
      CHECK(model.loss(ids, targets).item() == doctest::Approx(before).epsilon(1e-12));
      randomise(model);
      check::composed_loss(model, ids, targets).backward();
      const auto expected = take_gradients(model);
      CHECK(expected.size() == (layers.empty() ? (config.ffn == "gelu" ? 24 : 28) : 6));
      model.set_recompute(!layers.empty());
      model.loss(ids, targets).backward();
      check_gradients(expected, take_gradients(model), 1e-10);
    }
  }
  CHECK_FAILS(nn::add_lora(nn::Gpt<double>(tiny_gpt(), Rng{}), {.targets = {"proj"}}, Rng{}), "q_proj");
}

TEST_CASE("a frozen weight has no gradient and no state") {
  const nn::Gpt<float> model(tiny_gpt("swiglu"), Rng{});
  CHECK(nn::freeze(model, "layer") == 0);
  CHECK(nn::freeze(model, "layers.[0]") == 9);
  CHECK(nn::freeze(model, "k_proj") == 2);
  model.loss(random_ids({1, 4}), random_ids({1, 4})).backward();
  CHECK(take_gradients(model).size() == 10);  // The embedding, eight of layer 1, and the last norm
  CHECK(optim::AdamW(model.parameters(), {}).state().size() == 3 * 10);
}

}  // namespace
}  // namespace gradus::testing
