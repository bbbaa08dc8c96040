#include "support/testing.hpp"

namespace gradus::testing {
namespace {

/// Each lane within `ulps` units in the last place of the result in double. Tiny results may flush to zero.
void check_lanes(const char* name, cpu::Pack (*packed)(cpu::Pack), double (*exact)(double), double ulps) {
  std::vector<float> points{0.0F, -0.0F, 1.0F, -1.0F, 0.5F, 1.5F, 2.5F, -2.5F, 88.7F, 88.8F, -86.0F, 3e38F, -3e38F};
  points.insert(points.end(), {kInfinity<float>, -kInfinity<float>, static_cast<float>(kNan)});
  for (float x = 1e-20F; x<1e20F; x *= x> 1e-3F && x < 100 ? 1.01F : 2.3F) points.insert(points.end(), {x, -x});
  double worst = 0;
  float worst_point = 0;
  for (const float x : points) {
    const double expected = exact(x), rounded = std::abs(expected) > 0x1p128 ? expected * kInf : expected;
    const double error = detail::relative_error(Values{packed(x).lanes[0]}, Values{rounded}, 0x1p-100) * 0x1p23;
    if (error > worst) worst = error, worst_point = x;
  }
  INFO(fmt::format("{}({}) gave {}", name, worst_point, float{packed(worst_point).lanes[0]}));
  CHECK_LE(worst, ulps);
}

#define CHECK_LANES(name, ulps) \
  check_lanes(                  \
      #name, [](cpu::Pack x) { return name(x); }, [](double x) { return std::name(x); }, ulps)

TEST_CASE("vector functions match the C library, at infinities and NaN too") {
  CHECK_LANES(abs, 0);
  CHECK_LANES(floor, 0);
  CHECK_LANES(ceil, 0);
  CHECK_LANES(rint, 0);
  CHECK_LANES(sqrt, 0.5);
  CHECK_LANES(exp, 2);
  CHECK_LANES(expm1, 4);
  CHECK_LANES(log, 4);
  CHECK_LANES(log1p, 4);
  CHECK_LANES(sin, 4);
  CHECK_LANES(cos, 4);
  CHECK_LANES(tan, 4);
  CHECK_LANES(tanh, 4);
  CHECK_LANES(erf, 4);
  CHECK_LANES(erfc, 4);
}

TEST_CASE("pow and fmod match the C library, whatever is in the other lanes") {
  Rng rng{3};
  const auto awkward = tensor({0, -0.0, 1, -1, 2, 3, -3, 0.5, 1e-30, -1e30, 3e38, kInf, -kInf, kNan});
  const auto pairs = [&](const Tensor<float>& list) { return cat({list.flatten(), randn({4000}, rng) * 9}); };
  const auto x = pairs(broadcast_to(awkward, {14, 14})), y = pairs(broadcast_to(awkward, {14, 14}).transpose());
  for (Index i = 0; i < x.numel(); ++i) {
    const float a = x.at({i}), b = y.at({i});
    INFO(fmt::format("{} and {}", a, b));
    cpu::Pack mixed = 0;
    mixed.lanes[0] = a;
    const double power = static_cast<float>(std::pow(double{a}, double{b}));
    CHECK_LE(detail::relative_error(Values{pow(mixed, cpu::Pack(b)).lanes[0]}, Values{power}, 0x1p-100), 0x1p-22);
    CHECK_SAME(pow(mixed, cpu::Pack(b)).lanes[0], pow(cpu::Pack(a), cpu::Pack(b)).lanes[0]);
    CHECK_SAME(fmod(cpu::Pack(a), cpu::Pack(b)).lanes[0], std::fmod(a, b));
  }
}

TEST_CASE("a value does not depend on its position in a tensor") {
  for (const Index size : {1, 7, 65, 1031}) {
    CHECK_SAME(silu(full({size}, 0.37F)), Values(size, silu(full({16}, 0.37F)).at({0})));
  }
}

}  // namespace
}  // namespace gradus::testing
