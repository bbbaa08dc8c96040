#include "support/models.hpp"
#include "support/penalised.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("every target that counts bears the auxiliary loss, under each reduction") {
  nn::register_variant<Penalised>("penalised");
  const auto ids = random_ids({2, 4}), targets = random_ids({2, 4}, 1);
  targets[1].slice(0, 1, 4) = -100;
  const auto new_model = [] { return nn::Gpt<float>(tiny_gpt("penalised"), Rng{1}); };  // With the same dropout

  const auto plain = new_model();
  const auto nats = cross_entropy(plain(ids), targets, {.reduce = Reduce::kNone});
  const auto penalty =
      plain.blocks()[0].ffn.layer->take_auxiliary_loss() + plain.blocks()[1].ffn.layer->take_auxiliary_loss();
  const auto each = where(targets >= 0, nats + penalty, 0);
  sum(each).backward();
  const auto gradients = take_gradients(plain);

  for (const Reduce reduce : {Reduce::kNone, Reduce::kSum, Reduce::kMean}) {
    const auto model = new_model();
    const auto loss = model.loss(ids, targets, {.reduce = reduce}) * (reduce == Reduce::kMean ? 5 : 1);
    CHECK_CLOSE(loss, reduce == Reduce::kNone ? each : sum(each), kTolerance<float>);
    sum(loss).backward();
    check_gradients(take_gradients(model), gradients, kTolerance<float>);
  }
}

TEST_CASE("reports are averaged over the passes, and a recomputed block reports once") {
  nn::register_variant<Penalised>("penalised");
  const nn::Gpt<float> plain(tiny_gpt("penalised"), Rng{1});
  nn::Gpt<float> model(tiny_gpt("penalised"), Rng{1});
  model.set_recompute(true);
  auto expected = zeros({2});
  for (const std::uint64_t pass : {1, 2}) {
    plain(random_ids({2, 4}, pass));
    expected = expected + stack({plain.blocks()[0].ffn.layer->take_auxiliary_loss(),
                                 plain.blocks()[1].ffn.layer->take_auxiliary_loss()}) /
                              2;
  }
  nn::Scalars scalars;
  scalars.collect([&] {
    for (const std::uint64_t pass : {1, 2}) model.loss(random_ids({2, 4}, pass), random_ids({2, 4})).backward();
  });
  const auto means = scalars.means();
  const std::map<std::string, double> by_name(means.begin(), means.end());
  CHECK(by_name.size() == 3);
  CHECK_CLOSE(by_name.at("layers.1.mlp.penalty"), expected[1], kTolerance<float>);
  CHECK_CLOSE(by_name.at("aux_loss"), sum(expected), kTolerance<float>);
  CHECK_FAILS(scalars.add("loss", zeros({})), "the run's own metrics");
  CHECK_FAILS(scalars.add("a\"b", zeros({})), "without quotes");
  CHECK_FAILS(scalars.add("many", zeros({2})), "one element");
}

}  // namespace
}  // namespace gradus::testing
