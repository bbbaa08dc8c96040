#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("the mixer is SplitMix64") {
  // The reference generator's first two outputs from the seed 0.
  CHECK(detail::mix64(0) == 0xE220A8397B1DCDAFULL);
  CHECK(detail::mix64(0x9E3779B97F4A7C15ULL) == 0x6E789E6AA1B965F4ULL);
}

TEST_CASE("a named stream depends on the seed and the name alone") {
  Rng rng{7};
  const double before = rng.stream("a").uniform();
  rng.reserve(100);
  CHECK(rng.stream("a").uniform() == before);
  CHECK(rng.stream("b").uniform() != before);
  CHECK(Rng{8}.stream("a").uniform() != before);
  const double first_split = rng.split().uniform();
  CHECK(rng.split().uniform() != first_split);
}

TEST_CASE("neighbouring draws are independent and uniform") {
  constexpr int kPairs = 64000;
  const RandomKey key = Rng{1}.key();
  for (const Index first : {Index{0}, (Index{1} << 32) - kPairs}) {
    std::array<double, 64> counts{};
    const auto eighth = [&](Index i) { return static_cast<std::size_t>(key.uniform(first + i) * 8); };
    for (Index i = 0; i < kPairs; ++i) ++counts.at(eighth(2 * i) * 8 + eighth(2 * i + 1));
    double chi_squared = 0;
    for (const double count : counts) chi_squared += (count - 1000) * (count - 1000) / 1000;
    CHECK(std::abs(chi_squared - 63) < 4 * std::sqrt(2 * 63));
  }
}

}  // namespace
}  // namespace gradus::testing
