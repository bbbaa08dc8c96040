#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("integers keep every digit") {
  constexpr Index kLarge = (Index{1} << 60) + 1;
  CHECK((full<Index>({}, kLarge) * 3 - 1).item() == 3 * kLarge - 1);
  CHECK(sum(full<Index>({3}, kLarge)).item() == 3 * kLarge);
  CHECK(argmax(Tensor<Index>::from({2}, {kLarge - 1, kLarge})).item() == 1);
  CHECK_VALUES(cast<Index>(tensor({-1.9, 1.9})), -1, 1);
}

TEST_CASE_TEMPLATE("arithmetic and ranking on integers", T, Index, std::int32_t) {
  const auto x = tensor<T>({3, -5, 0});
  CHECK_VALUES(x * x - x + (-x), 3, 35, 0);
  CHECK_VALUES(abs(x) + sign(x) + square(x), 13, 29, 0);
  CHECK_VALUES(maximum(x, -x) + minimum(x, 1) + clamp(x, -1, 2), 6, -1, 0);
  CHECK_VALUES(cumsum(x, 0), 3, -2, -2);
  CHECK_VALUES(stack({max(x), min(x)}), 3, -5);
  CHECK_VALUES(argmin(x), 1);
  CHECK_VALUES(sort(x).values, -5, 0, 3);
}

TEST_CASE_TEMPLATE("rearranging integers and flags", T, Index, std::int32_t, bool) {
  const auto x = tensor<T>({2, 2}, {1, 1, 0, 1});
  CHECK_VALUES(pad(x.transpose()[0], {1, 0}), 0, 1, 0);
  CHECK_VALUES(index_select(x, 0, tensor<Index>({1, 0})), 0, 1, 1, 1);
  CHECK_VALUES(tril(x), 1, 0, 0, 1);
  CHECK_VALUES(sum(broadcast_to(x, {3, 2, 2}), {0, 1}), 3, 6);
}

}  // namespace
}  // namespace gradus::testing
