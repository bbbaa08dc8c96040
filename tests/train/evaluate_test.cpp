#include "gradus/train/evaluate.hpp"

#include "gradus/data/token_file.hpp"
#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("every token but the first is scored once, from the start of its window") {
  Rng rng{4};
  const nn::Gpt<float> model(
      {.vocab = 11, .context = 8, .layers = 1, .dim = 8, .dropout = 0.5, .init_deviation = 0.5}, rng);
  for (const Index size : {2, 8, 9, 10, 43}) {
    const auto ids = randint(0, 11, {size}, rng);
    double nats = 0;
    for (Index target = 1; target < size; ++target) {
      const nn::Inference inference(model);
      const auto logits = model(ids.slice(0, (target - 1) / 8 * 8, target).unsqueeze(0))[0][-1];
      nats -= log_softmax(logits).at({ids.at({target})});
    }
    const train::Score score = train::evaluate(model, data::as_token_stream(ids.to_vector()), {.batch = 2});
    CHECK(score.tokens == size - 1);
    CHECK_CLOSE(score.nats, nats, kTolerance<float>);
    CHECK(model.is_training());
  }
}

TEST_CASE("a model that knows nothing scores the logarithm of its vocabulary") {
  const nn::Gpt<float> model({.context = 4, .layers = 1, .dim = 8}, nn::Init::blank());
  const auto tokens = data::as_token_stream(std::vector<Index>{1, 2, 256, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
  const train::Score score = train::evaluate(model, tokens);
  CHECK_CLOSE(score.perplexity(), 257, kTolerance<float>);
  CHECK_CLOSE(score.bits_per_byte(train::scored_bytes(tokens, data::Tokenizer::bytes())), std::log2(257) * 12 / 11,
              kTolerance<float>);
  CHECK(train::evaluate(model, tokens, {.most_tokens = 5}).tokens == 8);
}

}  // namespace
}  // namespace gradus::testing
