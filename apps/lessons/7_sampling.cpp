// Lesson 7: sampling and the KV cache. See docs/lessons/7_sampling.md.

#include "lessons/lesson.hpp"

using namespace gradus;
using namespace gradus::apps;

namespace {

/// Lays the probabilities end to end, and picks the one under a random point.
std::size_t draw_token(const Floats& logits, double temperature, Rng& rng) {
  const std::vector<float> probabilities = softmax(logits / temperature).to_vector();
  double point = rng.uniform();
  std::size_t token = 0;
  while (token + 1 < probabilities.size() && (point -= probabilities[token]) >= 0) ++token;
  return token;
}

void sampling(Lesson& lesson) {
  constexpr int kDraws = 5000;
  Rng rng{7};
  const std::vector<float> chances{0.4F, 0.25F, 0.15F, 0.1F, 0.06F, 0.04F};
  const auto logits = log(Floats::from({6}, chances));
  const auto shares = [&](const char* name, auto draw) {
    figure::Series series{name, {0, 1, 2, 3, 4, 5}, std::vector<double>(6)};
    for (int i = 0; i < kDraws; ++i) series.y[static_cast<std::size_t>(draw())] += 1.0 / kDraws;
    fmt::print("{:16} draws the likeliest token {:.0f}% of the time\n", name, 100 * series.y[0]);
    return series;
  };
  const auto plain = shares("Temperature 1", [&] { return draw_token(logits, 1, rng); });
  const auto cold = shares("Temperature 0.5", [&] { return draw_token(logits, 0.5, rng); });
  const auto hot = shares("Temperature 3", [&] { return draw_token(logits, 3, rng); });
  const auto cut = shares("Top-p 0.7", [&] { return nn::sample(logits.span(), {.top_p = 0.7}, rng); });

  // 0.03 is four standard errors of a share of 5,000 draws.
  const auto near = [](double share, double expected) { return std::abs(share - expected) < 0.03; };
  lesson.claim("at temperature 1, tokens come as often as the model says",
               std::ranges::equal(plain.y, chances, near));
  lesson.claim("temperature 0.5 squares the probabilities",
               near(cold.y[0], 0.4 * 0.4 / sum(square(exp(logits))).item()));
  lesson.claim("top-p keeps the fewest tokens that reach p, here three",
               cut.y[2] > 0 && cut.y[3] + cut.y[4] + cut.y[5] == 0);
  lesson.draw(figure::lines({"How often each token is drawn", "Token, likeliest first"}, {plain, cold, hot, cut}));
}

/// A token's keys and values depend only on it and the tokens before it. So they never change, and can be kept.
void caching(Lesson& lesson) {
  constexpr Index kLength = 48;
  const nn::Gpt<float> model({.vocab = 50, .context = kLength, .layers = 2, .dim = 32, .init_deviation = 0.3},
                             Rng{7});
  const nn::Inference inference(model);

  Rng rng{7};
  nn::KvCache<float> cache;
  std::vector<Index> text{0};
  Index read_without = 0, read_with = 0;
  bool agree = true;
  while (std::ssize(text) < kLength) {
    const auto whole = Ids::from({1, std::ssize(text)}, text);
    const auto newest = Ids::from({1, 1}, {text.back()});
    const auto from_scratch = model(whole)[0][-1];
    const auto from_cache = model(newest, &cache)[0][0];
    text.push_back(static_cast<Index>(draw_token(from_cache, 1, rng)));

    agree = agree && nearly_equal(from_cache, from_scratch);
    read_without += whole.numel();
    read_with += newest.numel();
  }
  fmt::print("\nThe model read {} tokens without the cache, and {} with it\n", read_without, read_with);
  lesson.claim("the cache gives the same logits at every step", agree);
}

}  // namespace

int main(int argc, char** argv) {
  return Lesson::run(argc, argv, [](Lesson& lesson) {
    sampling(lesson);
    caching(lesson);
  });
}
