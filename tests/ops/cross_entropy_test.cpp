#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("cross-entropy is the negative log of the target's probability") {
  const auto logits = log(tensor({3, 2}, {1, 3, 1, 1, 7, 1}));
  const auto targets = tensor<Index>({0, -100, 1});
  CHECK_CLOSE(cross_entropy(logits, targets, {.reduce = Reduce::kNone}), (Values{std::log(4), 0, std::log(8)}),
              1e-6);
  CHECK_CLOSE(cross_entropy(logits, targets, {.reduce = Reduce::kSum}), std::log(32), 1e-6);
  CHECK_CLOSE(cross_entropy(logits, targets), std::log(32) / 2, 1e-6);
  CHECK_FAILS(cross_entropy(logits, tensor<Index>({0, 2, 1})), "[cross_entropy] indices must be in [0, 2); got 2");
  CHECK_FAILS(cross_entropy(logits, tensor<Index>({0, 1})), "got [2] for [3, 2]");
}

TEST_CASE_TEMPLATE("cross-entropy of huge and of impossible logits", T, float, bf16, double) {
  const auto first = zeros<Index>({});
  CHECK_CLOSE(cross_entropy(tensor<T>({1e8, 1e8}), first), std::log(2), 1e-6);
  const auto logits = tensor<T>({0, -kInf}).requires_grad();
  const auto loss = cross_entropy(logits, first);
  loss.backward();
  CHECK_VALUES(loss, 0);
  CHECK_VALUES(logits.grad(), 0, 0);
  CHECK_VALUES(logits, 0, -kInf);
  CHECK_VALUES(cross_entropy(tensor<T>({0, kNan}), first), kNan);
}

TEST_CASE("a confident prediction keeps the digits of its small loss and gradient") {
  constexpr Index kClasses = 1027;
  for (const double margin : {10.0, 20.0, 60.0}) {
    for (const Index target : {Index{0}, Index{777}, kClasses - 1}) {
      Values row(kClasses, -200);
      row[static_cast<std::size_t>(target)] += margin;
      const auto logits = tensor({kClasses}, row).requires_grad();
      const auto loss = cross_entropy(logits, full<Index>({}, target));
      loss.backward();
      const double others = (kClasses - 1) * std::exp(-margin);
      CHECK_LE(std::abs(loss.item() / std::log1p(others) - 1), 2e-6);
      CHECK_LE(std::abs(logits.grad()[target].item() / (-others / (1 + others)) - 1), 2e-6);
    }
  }
}

TEST_CASE("the fused projection and loss equal the two ops across chunks of rows") {
  constexpr Index kRows = 259, kClasses = 8200;
  REQUIRE(detail::rows_in_chunk<Cpu>(kRows, kClasses) < kRows);
  Rng rng{2};
  const auto x = randn({kRows, 3}, rng).requires_grad(), weight = randn({kClasses, 3}, rng).requires_grad();
  const auto targets = randint(0, kClasses, {kRows}, rng);
  const auto fused = linear_cross_entropy(x, weight, targets), apart = cross_entropy(linear(x, weight), targets);
  fused.backward();
  const Values dx = values(x.grad()), dweight = values(weight.grad());
  x.zero_grad();
  weight.zero_grad();
  apart.backward();
  CHECK_CLOSE(fused, apart, kTolerance<float>);
  CHECK_CLOSE(dx, x.grad(), kTolerance<float>);
  CHECK_CLOSE(dweight, weight.grad(), kTolerance<float>);
}

}  // namespace
}  // namespace gradus::testing
