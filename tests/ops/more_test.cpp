#include "gradus/nn/group_norm.hpp"
#include "gradus/ops/more/interpolate.hpp"
#include "gradus/ops/more/label_smoothing.hpp"
#include "gradus/ops/more/multinomial.hpp"
#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("multinomial draws in proportion, and never a weight of 0") {
  constexpr Index kDraws = 20000;
  const auto weights = tensor({0, 5, 0, 3, 2, 0});
  const auto expect_shares = [&](const Tensor<Index>& drawn, const Values& expected) {
    Values shares(expected.size());
    for (const Index id : drawn.to_vector()) shares.at(static_cast<std::size_t>(id)) += 1.0 / kDraws;
    for (std::size_t id = 0; id < shares.size(); ++id)
      CHECK_LE(std::abs(shares[id] - expected[id]), 4 * std::sqrt(expected[id] * (1 - expected[id]) / kDraws));
  };
  Rng rng{2};
  expect_shares(multinomial(weights, kDraws, rng, true), {0, 0.5, 0, 0.3, 0.2, 0});

  const auto pairs = multinomial(broadcast_to(weights, {kDraws, 6}), 2, rng);
  CHECK(all(pairs.select(1, 0) != pairs.select(1, 1)).item());
  expect_shares(pairs.select(1, 0), {0, 0.5, 0, 0.3, 0.2, 0});
  // P(second is j) = Σ p_i·p_j / (1 - p_i), over the other i
  expect_shares(pairs.select(1, 1), {0, 0.5 * (0.3 / 0.7 + 0.2 / 0.8), 0, 0.3 * (0.5 / 0.5 + 0.2 / 0.8),
                                     0.2 * (0.5 / 0.5 + 0.3 / 0.7), 0});

  CHECK_VALUES(multinomial(tensor({2, 3}, {0, 0, 3e38, 1e-30, 0, 0}), 2, rng, true), 2, 2, 0, 0);
  CHECK_FAILS(multinomial(weights, 4, rng), "at least 4 positive weights");
  CHECK_FAILS(multinomial(tensor({0, 0}), 1, rng, true), "at least 1 positive");
  for (const double bad : {-1.0, kInf, kNan})
    CHECK_FAILS(multinomial(tensor({1, bad}), 1, rng), "finite and not negative");
}

TEST_CASE("label smoothing averages over the targets that count") {
  const auto logits = log(tensor({2, 2}, {0.25, 0.75, 0.5, 0.5}));
  const auto targets = tensor<Index>({1, -100});
  CHECK_CLOSE(smoothed_cross_entropy(logits, targets, 0.2), -0.9 * std::log(0.75) - 0.1 * std::log(0.25), 1e-6);
  CHECK_VALUES(smoothed_cross_entropy(tensor({1, 2}, {0, -kInf}), tensor<Index>({0}), 0), 0);
  CHECK_FAILS(smoothed_cross_entropy(logits, targets, 1.5), "in [0, 1]; got 1.5");
}

TEST_CASE("GroupNorm and interpolate check their arguments") {
  const nn::GroupNorm<float> norm(2, 4, nn::Init::blank(), 0);
  CHECK_CLOSE(norm(tensor({1, 4}, {1, 3, 30, 10})), (Values{-1, 1, 1, -1}), 1e-6);
  CHECK(norm(zeros({0, 4, 3})).shape() == Shape{0, 4, 3});
  CHECK_FAILS(norm(zeros({1, 6})), "must be [6]; got [4]");
  CHECK_FAILS(nn::GroupNorm<float>(3, 4), "must divide the channels");
  CHECK_FAILS(interpolate(zeros({2, 2}), 4), "[batch, channels, height, width]");
  CHECK_FAILS(interpolate(zeros({1, 1, 2, 2}), 4, {.align_corners = true}), "needs the mode kBilinear");
}

}  // namespace
}  // namespace gradus::testing
