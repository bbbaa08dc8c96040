#include "gradus/train/trainer.hpp"

#include "gradus/data/token_file.hpp"
#include "support/models.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("an update that stops between its passes leaves no trace, in any phase of the mask") {
  nn::GptConfig config = tiny_gpt("dsmfn");
  config.dropout = 0.2;
  Rng rng{2};
  const auto tokens = data::as_token_stream(randint(0, config.vocab, {200}, rng).to_vector());
  const auto make = [&] {
    return train::Trainer<float>(nn::Gpt<float>(config, Rng{1}), {.steps = 6, .batch = 1, .accumulate = 3},
                                 data::Loader(tokens, config.context, Rng{3}));
  };
  auto calm = make(), stopped = make();
  for (Index step = 0; step < 6; ++step) {
    CHECK(!stopped.step_unless(step, [asked = Index{0}, step]() mutable { return asked++ == step % 2; }));
    CHECK_SAME(all_values(stopped.model.state()), all_values(calm.model.state()));
    CHECK(stopped.step(step).loss == calm.step(step).loss);
  }
}

}  // namespace
}  // namespace gradus::testing
