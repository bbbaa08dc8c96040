#include "support/testing.hpp"

namespace gradus::testing {
namespace {

Values sampled_shares(const nn::Sampling& options) {
  constexpr int kDraws = 4000;
  const std::vector logits{std::log(0.1F), std::log(0.4F), -kInfinity<float>, std::log(0.2F), std::log(0.3F)};
  Rng rng{1};
  Values shares(logits.size());
  for (int draw = 0; draw < kDraws; ++draw)
    shares.at(static_cast<std::size_t>(nn::sample(logits, options, rng))) += 1.0 / kDraws;
  return shares;
}

TEST_CASE("tokens are drawn with the probabilities that the options define") {
  constexpr double kFourErrors = 0.078;  // 4·√(0.6 / (0.4·4000)), for the smallest of the largest shares
  CHECK_CLOSE(sampled_shares({}), (Values{0.1, 0.4, 0, 0.2, 0.3}), kFourErrors);
  CHECK_CLOSE(sampled_shares({.temperature = 0.5}), (Values{1 / 30.0, 16 / 30.0, 0, 4 / 30.0, 0.3}), kFourErrors);
  CHECK_CLOSE(sampled_shares({.top_k = 2}), (Values{0, 4 / 7.0, 0, 0, 3 / 7.0}), kFourErrors);
  CHECK_CLOSE(sampled_shares({.top_p = 0.8}), (Values{0, 4 / 9.0, 0, 2 / 9.0, 3 / 9.0}), kFourErrors);
  CHECK_CLOSE(sampled_shares({.temperature = 0}), (Values{0, 1, 0, 0, 0}), 1e-9);
}

TEST_CASE("bad options and damaged logits are errors") {
  Rng rng;
  CHECK_FAILS(nn::sample(std::vector{1.0F}, {.top_p = 0}, rng), "top_p must be in (0, 1]");
  CHECK_FAILS(nn::sample(std::vector{1.0F, static_cast<float>(kNan)}, {}, rng), "no NaN");
}

}  // namespace
}  // namespace gradus::testing
