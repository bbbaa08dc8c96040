#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("random tensors have their distributions' moments") {
  constexpr Index kCount = 40000;
  const double four_errors = 4 / std::sqrt(kCount);
  Rng rng{3};
  const auto normal = randn({kCount}, rng), uniform = rand({kCount}, rng);
  CHECK(std::abs(mean(normal).item()) < four_errors);
  CHECK_CLOSE(var(normal), 1, four_errors * std::sqrt(2));
  CHECK_CLOSE(mean(square(square(normal))), 3, four_errors * std::sqrt(96) / 3);
  CHECK_CLOSE(mean(uniform), 0.5, four_errors / std::sqrt(3));
  CHECK(float(max(rand<bf16>({4000}, rng)).item()) < 1);
  const auto whole = randint(-2, 3, {1000}, rng);
  CHECK(min(whole).item() == -2);
  CHECK(max(whole).item() == 2);
}

TEST_CASE("two draws equal one draw of both") {
  Rng once{5}, twice{5};
  const auto first = randn({1030}, twice);
  CHECK_SAME(cat({first, randn({7}, twice)}), randn({1037}, once));
}

TEST_CASE("dropout keeps the mean, draws anew, and masks the gradient alike") {
  const auto x = ones({10000}).requires_grad();
  Rng rng{1};
  const auto y = dropout(x, 0.75, rng);
  sum(y).backward();
  CHECK(all((y == 0) | (y == 4)).item());
  CHECK_CLOSE(mean(y), 1, 4 * std::sqrt(3) / 100);
  CHECK_SAME(x.grad(), y);
  CHECK(any(dropout(x, 0.75, rng) != y).item());
  CHECK_VALUES(sum(dropout(x, 1, rng)), 0);
  CHECK_FAILS(dropout(x, 1.5, rng), "must be in [0, 1]; got 1.5");
}

}  // namespace
}  // namespace gradus::testing
