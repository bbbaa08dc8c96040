#include "gradus/nn/ffn/compact.hpp"
#include "gradus/optim/adamw.hpp"
#include "support/models.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a pruned mask only loses units, has the gradients of the whole layer, and ends as a narrower model") {
  nn::GptConfig config = tiny_gpt("dsmfn:mask=pruned:density=0.5:width=live:ramp_start=0:ramp_end=0.8");
  const nn::Gpt<double> model(config, Rng{1});
  randomise(model);
  optim::AdamW optimizer(model.parameters(), {.lr = 0.01});
  const auto parameters = model.parameters();
  const auto mask =
      std::ranges::find(parameters, "layers.0.mlp.gate_proj.weight", &nn::Parameter<double>::name)->live;
  CHECK(mask.numel() == 2 * config.hidden);
  const auto ids = random_ids({3, 9}), targets = random_ids({3, 9}, 1);
  Values before = values(mask);
  for (Index step = 0; step < 12; ++step) {
    const bool has_changed = model.on_step({step, 12});
    const Values now = values(mask);
    CHECK(std::ranges::equal(now, before, std::less_equal{}));
    CHECK((has_changed || now == before));
    before = now;

    const auto whole = [&] {  // A hook on the units makes the layer compute them all.
      nn::Activations<double> activations;
      activations.capture("layers.0.mlp.units");
      activations.run([&] { return model.loss(ids, targets); }).backward();
      return take_gradients(model);
    }();
    model.loss(ids, targets).backward();
    for (const auto& parameter : parameters) {
      if (!parameter.value.has_grad()) continue;
      Values expected = whole.at(parameter.name);
      for (std::size_t i = 0; parameter.name == "layers.0.mlp.mask_scores" && i < now.size(); ++i)
        expected[i] *= now[i];
      if (parameter.name != "layers.1.mlp.mask_scores") CHECK_CLOSE(parameter.value.grad(), expected, 1e-10);
    }
    optimizer.step();
    optimizer.zero_grad();
    CHECK_CLOSE(detail::without_removed_units(model)(ids), model(ids), 1e-12);
  }
  CHECK(detail::without_removed_units(model).config().hidden == config.hidden);
}

TEST_CASE("a preset gives defaults, which a config spells out") {
  const nn::Gpt<float> model(tiny_gpt("dsmfn:preset=routed:active=4"), Rng{1});
  const nn::Variant stored(model.config().ffn);
  CHECK(stored.text("branches") + stored.text("active") + stored.text("width") == "84live");
  CHECK(model.config().ffn.find("preset") == std::string::npos);
  CHECK(model.parameter("layers.0.mlp.up_proj.weight").size(0) == 2 * tiny_gpt().hidden);
  CHECK_FAILS(nn::Gpt<float>(tiny_gpt("dsmfn:preset=best"), Rng{1}), "preset must be one of sparse, routed");
}

}  // namespace
}  // namespace gradus::testing
