#include "gradus/train/data_parallel.hpp"

#include "support/models.hpp"
#include "support/penalised.hpp"
#include "support/twin_process.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("buckets leave during backward, and hold the sums of all passes") {
  for (const bool recomputes : {false, true}) {
    nn::Gpt<float> model(tiny_gpt(), Rng{1});
    model.set_recompute(recomputes);
    model.on_step({99, 100});  // The frozen scores must get no gradient.
    const auto pass = [&](std::uint64_t seed) { return model.loss(random_ids({2, 6}, seed), random_ids({2, 6})); };
    for (const std::uint64_t seed : {1, 2}) (pass(seed) * 2).backward();
    const auto expected = take_gradients(model);

    TwinProcess processes;
    train::DataParallel others(model, processes, 4096);
    for (int step = 0; step < 2; ++step) {
      std::size_t sent_before_the_end = 0;
      const auto table = model.parameter("embed_tokens.weight");
      const Index hook =
          table.register_hook([&](const auto& /*gradient*/) { sent_before_the_end = processes.pending.size(); });
      pass(1).backward();
      CHECK(processes.pending.empty());
      others.before_last_backward();
      pass(2).backward();
      table.remove_hook(hook);
      CHECK(sent_before_the_end >= 4);

      const auto loss = full({}, 1.5);
      others.finish(loss);
      CHECK_VALUES(loss, 3);
      const auto summed = take_gradients(model);
      CHECK(summed.size() == expected.size());
      check_gradients(summed, expected, 1e-5);
    }
  }
}

TEST_CASE("recomputed blocks may have an auxiliary loss") {
  nn::register_variant<Penalised>("penalised");
  const nn::Gpt<float> alone(tiny_gpt("penalised"), Rng{1});
  (alone.loss(random_ids({2, 6}), random_ids({2, 6}, 1)) * 2).backward();

  nn::Gpt<float> model(tiny_gpt("penalised"), Rng{1});
  model.set_recompute(true);
  TwinProcess processes;
  train::DataParallel others(model, processes, 4096);
  others.before_last_backward();
  model.loss(random_ids({2, 6}), random_ids({2, 6}, 1)).backward();
  others.finish(zeros({}));
  check_gradients(take_gradients(alone), take_gradients(model), 1e-5);
}

TEST_CASE("recomputed functions may share a parameter") {
  const nn::Linear<float> layer(full({1, 1}, 3), {}, Rng{});
  TwinProcess processes;
  train::DataParallel others(layer, processes, 4);
  others.before_last_backward();
  recompute(layer, recompute(layer, ones({1}))).backward();
  others.finish(zeros({}));
  CHECK_VALUES(layer.weight.grad(), 2 * 2 * 3);
}

TEST_CASE("a parameter that the loss does not use holds no bucket up, and gets no gradient") {
  Rng rng{1};
  const nn::Linear<float> used(2, 1, rng), unused(2, 1, rng);
  const nn::Sequential<float> both(used, unused);
  TwinProcess processes;
  train::DataParallel others(both, processes, 4);
  others.before_last_backward();
  used(tensor({3, 4})).backward();
  others.finish(zeros({}));
  CHECK_VALUES(used.weight.grad(), 6, 8);
  CHECK_FALSE(unused.weight.has_grad());
}

}  // namespace
}  // namespace gradus::testing
