#include <bit>

#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("bf16 rounds to nearest, with ties to even") {
  CHECK(float(bf16(1 + 0x1p-8)) == 1);
  CHECK(float(bf16(1 + 0x1p-8 + 0x1p-20)) == 1 + 0x1p-7);
  CHECK(float(bf16(1 + 3 * 0x1p-8)) == 1 + 0x1p-6);
  CHECK(float(bf16(std::numeric_limits<float>::max())) == kInf);
  CHECK(std::isnan(float(bf16(std::bit_cast<float>(0x7F800001U)))));
  CHECK(std::isnan(float(bf16(std::bit_cast<float>(0xFFFFFFFFU)))));
}

TEST_CASE("vector code rounds to bf16 as the constructor does") {
  std::vector<float> wide;
  Values expected;
  for (std::uint32_t high = 0; high < 0x10000; ++high) {
    for (const std::uint32_t low : {0U, 0x7FFFU, 0x8000U, 0x8001U}) {
      const auto value = std::bit_cast<float>(high << 16 | low);
      if (std::fpclassify(value) == FP_SUBNORMAL) continue;
      wide.push_back(value);
      expected.push_back(float(bf16(value)));
    }
  }
  CHECK_SAME(cast<bf16>(Tensor<float>::from({std::ssize(wide)}, wide)), expected);
}

}  // namespace
}  // namespace gradus::testing
