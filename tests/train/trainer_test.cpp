#include "gradus/train/trainer.hpp"

#include "gradus/data/token_file.hpp"
#include "gradus/train/checkpoint.hpp"
#include "gradus/train/stoppable_step.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace gradus::testing {
namespace {

void check_stopping(const char* ffn) {
  nn::GptConfig config = tiny_gpt(ffn);
  config.dropout = 0.2;
  Rng rng{2};
  const auto tokens = data::as_token_stream(randint(0, config.vocab, {200}, rng).to_vector());
  const auto make = [&] {
    return train::Trainer<float>(nn::Gpt<float>(config, Rng{1}), {.steps = 6, .batch = 1, .accumulate = 3},
                                 data::Loader(tokens, config.context, Rng{3}));
  };
  const TempFolder folder;
  auto calm = make();
  train::save_checkpoint(folder / "saved", calm.model, calm.optimizer);
  const auto resume = [&](const train::Trainer<float>& trainer) {
    train::Checkpoint(folder / "saved").restore(trainer.model, trainer.optimizer);
  };
  for (Index step = 0; step < 6; ++step) {
    auto stopped = make(), resumed = make();
    resume(stopped);
    CHECK(!detail::step_unless(stopped, step, [asked = Index{0}, step]() mutable { return asked++ == step % 2; }));
    train::save_checkpoint(folder / "saved", stopped.model, stopped.optimizer);
    resume(resumed);
    CHECK(resumed.step(step).loss == calm.step(step).loss);
    CHECK_SAME(all_values(resumed.model.state()), all_values(calm.model.state()));
    train::save_checkpoint(folder / "saved", resumed.model, resumed.optimizer);
  }
}

TEST_CASE("a model in eval mode trains with its auxiliary loss, and its copies learn of the separator") {
  const auto tokens = data::as_token_stream(random_ids({200}).to_vector());
  const auto first_loss = [&](bool is_training) {
    const nn::Gpt<float> model(tiny_gpt(kTop1Dsmfn), Rng{1});
    model.train(is_training);
    train::Trainer trainer(model, {.batch = 2, .document_separator = 3}, data::Loader(tokens, 12, Rng{3}));
    CHECK(model.document_separator() == 3);
    return trainer.step(0).loss;
  };
  CHECK(first_loss(false) == first_loss(true));
}

TEST_CASE("an update that stops between its passes leaves no trace, in any phase of the mask") {
  for (const char* ffn : {kLearnedDsmfn, kThinnedDsmfn}) check_stopping(ffn);
}

}  // namespace
}  // namespace gradus::testing
