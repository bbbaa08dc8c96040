#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("arange keeps fractions") {
  CHECK_VALUES(arange<float>(0, 5, 2.5), 0, 2.5);
  CHECK_VALUES(arange<bf16>(0, 1, 0.25F), 0, 0.25, 0.5, 0.75);
  CHECK_VALUES(arange<double>(0.5, 3), 0.5, 1.5, 2.5);
  CHECK_VALUES(arange<float>(1, -0.5, -0.5), 1, 0.5, 0);
  CHECK_VALUES(arange<float>(2.5), 0, 1, 2);
  CHECK(arange<float>(1, 0, 0.5).numel() == 0);
  CHECK_FAILS(arange<float>(0, 1, 0.0), "the step must not be 0");
  for (const double stop : {kInf, kNan, 1e30}) CHECK_FAILS(arange<float>(0, stop, 0.5), "[arange]");
}

TEST_CASE("arange of integers takes whole numbers of any type, and cuts none") {
  CHECK_VALUES(arange(0, 6.0, 2.0), 0, 2, 4);
  CHECK_VALUES(arange(2.5), 0, 1, 2);
  CHECK_VALUES(arange(0, -1.5, -1), 0, -1);
  CHECK_VALUES(arange(std::size_t{2}), 0, 1);
  CHECK_FAILS(arange(0, 5, 2.5), "For fractions, call arange<float>");
  CHECK_FAILS(arange(0.5, 5), "needs whole numbers");
  CHECK_FAILS(arange(kNan), "needs whole numbers");
  CHECK_FAILS(arange<std::int32_t>(0, Index{1} << 32, 1 << 30), "must fit in i32");
  constexpr Index kMost = std::numeric_limits<Index>::max();
  CHECK(arange(-kMost, kMost, kMost - 1).to_vector() == std::vector<Index>{-kMost, -1, kMost - 2});
}

TEST_CASE("linspace ends exactly on its last value") {
  for (Index count = 2; count < 100; ++count) CHECK(linspace<double>(-1, 0, count).at({-1}) == 0);
  CHECK_VALUES(linspace(3, 7, 1), 3);
}

TEST_CASE("pad keeps every digit of an integer") {
  constexpr Index kLarge = (Index{1} << 60) + 1;
  CHECK(pad(zeros<Index>({1}), {1, 0}, kLarge).at({0}) == kLarge);
}

}  // namespace
}  // namespace gradus::testing
