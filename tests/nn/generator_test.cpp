#include "gradus/nn/lora.hpp"
#include "support/models.hpp"

namespace gradus::testing {
namespace {

using TokenIds = std::vector<Index>;

std::vector<nn::GptConfig> generating_models() {
  std::vector all{tiny_gpt("swiglu"), tiny_gpt("gelu", "gpt2"), with_modern_switches(tiny_gpt("dsmfn")),
                  tiny_gpt(kTop2Dsmfn), tiny_gpt("relu2")};
  all[1].kv_heads = 4;
  all[2].window = 3;
  all[4].window = 5;
  for (nn::GptConfig& config : all) config.context = 24;
  return all;
}

nn::Gpt<double> random_model(const nn::GptConfig& config) {
  const nn::Gpt<double> model(config, Rng{1});
  randomise(model);
  return model;
}

/// log softmax after `ids`, from a whole pass with no cache.
Values log_probabilities_after(const nn::Gpt<double>& model, const TokenIds& ids) {
  const nn::Inference inference(model);
  return values(log_softmax(model(Tensor<Index>::from({1, std::ssize(ids)}, ids))[0][-1], -1));
}

TEST_CASE("a sequence gets in a batch what it gets alone, and what whole passes give") {
  Rng rng{7};
  for (const nn::GptConfig& config : generating_models()) {
    const auto model = random_model(config);
    for (int round = 0; round < 4; ++round) {
      std::vector<TokenIds> prompts(5);
      for (TokenIds& prompt : prompts) prompt = randint(0, 19, {randint(1, 11, {}, rng).item()}, rng).to_vector();
      prompts[3] = prompts[2];
      const nn::Sampling options{.temperature = 1.5,
                                 .top_k = round == 1 ? 6 : 0,
                                 .top_p = round == 2 ? 0.9 : 1,
                                 .repetition_penalty = round == 3 ? 1.3 : 1,
                                 .stop_ids = {3},
                                 .most_tokens = round == 0 ? 40 : 13};
      const auto batch = nn::Generator(model, prompts, options, rng).run();
      for (Index i = 0; i < 5; ++i) {
        INFO(config.ffn, " round ", round, " sequence ", i);
        TokenIds ids = prompts[i];
        const TokenIds tokens = batch.tokens(i);
        CHECK(tokens ==
              nn::Generator(model, ids, options, i == 0 ? rng : rng.stream(std::to_string(i))).run().tokens());
        CHECK((tokens.back() == 3 || std::ssize(tokens) == options.most_tokens));
        CHECK(std::count(tokens.begin(), tokens.end() - 1, 3) == 0);
        for (std::size_t at = 0; at < tokens.size() && ids.size() <= 24; ids.push_back(tokens[at++]))
          CHECK(std::abs(batch.log_probabilities(i)[at] - log_probabilities_after(model, ids)[tokens[at]]) < 1e-5);
      }
    }
  }
}

TEST_CASE("samples differ, within a batch and between generators that are given no Rng") {
  const auto model = random_model(generating_models()[0]);
  const nn::Sampling options{.temperature = 3, .most_tokens = 20};
  const auto batch = nn::Generator(model, std::vector(2, TokenIds{1}), options).run();
  CHECK(batch.tokens(0) != batch.tokens(1));
  CHECK(nn::Generator(model, {1}, options).run().tokens() != nn::Generator(model, {1}, options).run().tokens());
}

TEST_CASE("a generator draws with the probabilities that its options define") {
  const auto model = random_model(generating_models()[0]);
  const Values logs = log_probabilities_after(model, {1, 2});
  Values sorted = logs;
  std::ranges::sort(sorted, std::greater{});
  for (const nn::Sampling& options : {nn::Sampling{.temperature = 2}, {.top_k = 3}, {.top_p = 0.6}, {.vocab = 7}}) {
    Values expected(19);
    double total = 0;
    for (std::size_t id = 0; id < 19; ++id) {
      double above = 0;
      for (const double other : logs) above += other > logs[id] ? std::exp(other) : 0;
      const bool is_kept =
          above < options.top_p && (options.top_k == 0 || logs[id] >= sorted[2]) && (options.vocab == 0 || id < 7);
      total += expected[id] = is_kept ? std::exp(logs[id] / options.temperature) : 0;
    }
    constexpr double kDraws = 4000;
    nn::Generator generator(model, std::vector(4000, TokenIds{1, 2}), options, Rng{1});
    generator.step();
    Values counts(19);
    for (Index i = 0; i < 4000; ++i) ++counts[generator.tokens(i)[0]];
    for (std::size_t id = 0; id < 19; ++id) {
      const double p = expected[id] / total;
      CHECK(std::abs(counts[id] - kDraws * p) <= 4 * std::sqrt(kDraws * p * (1 - p)) + (p > 0 ? 1 : 0));
    }
  }
}

TEST_CASE("past the context, the start of the prompt stays") {
  const auto model = random_model(generating_models()[0]);
  Rng rng{1};
  TokenIds all = randint(0, 19, {30}, rng).to_vector();
  nn::Generator generator(model, all, {.kept_start = 2}, rng);
  for (const Index tail : {22, 12, 13}) {  // As much as fits; then half of the context, which grows again
    TokenIds seen(all.end() - tail, all.end());
    seen.insert(seen.begin(), all.begin(), all.begin() + 2);
    all.push_back(generator.next());
    CHECK(std::abs(generator.log_probabilities().back() - log_probabilities_after(model, seen)[all.back()]) < 1e-5);
  }
}

TEST_CASE("a generator that is extended or copied goes on as a new one would") {
  for (const nn::GptConfig& config : generating_models()) {
    const auto model = random_model(config);
    const nn::Sampling options{.temperature = 0, .most_tokens = 7};
    TokenIds all{1, 2};
    nn::Generator generator(model, all, options);
    for (int step = 0; step < 4; ++step) generator.step();
    CHECK(nn::Generator(generator).run().tokens() == generator.run().tokens());
    for (const TokenIds& part : {generator.tokens(), {5, 6, 7}}) all.insert(all.end(), part.begin(), part.end());
    generator.extend({5, 6, 7});
    CHECK_CLOSE(generator.run().log_probabilities(), nn::Generator(model, all, options).run().log_probabilities(),
                1e-5);
  }
}

TEST_CASE("without its adapters a model is the one that it started as, and afterwards the adapted one") {
  const auto model = random_model(generating_models()[2]);
  const Values before = log_probabilities_after(model, {1, 2, 3});
  nn::add_lora(model, {.rank = 2}, Rng{2});
  for (const auto& weight : model.parameters()) {
    if (!weight.is_frozen) weight.value.detach().fill_(0.1);
  }
  const Values adapted = log_probabilities_after(model, {1, 2, 3});
  CHECK(adapted != before);
  {
    const nn::WithoutAdapters reference(model);
    CHECK_CLOSE(log_probabilities_after(model, {1, 2, 3}), before, 1e-12);
  }
  CHECK(log_probabilities_after(model, {1, 2, 3}) == adapted);
}

}  // namespace
}  // namespace gradus::testing
