#include "compare_ffn/report/statistics.hpp"

#include "compare_ffn/report/scaling_law.hpp"

#include "support/testing.hpp"

// The expected values are SciPy's: stats.t.ppf, and stats.ttest_1samp(...).confidence_interval().
namespace gradus::testing {
namespace {

TEST_CASE("Student's quantiles") {
  CHECK_CLOSE(apps::t_quantile(0.975, 1), 12.706204736174694, 1e-9);
  CHECK_CLOSE(apps::t_quantile(0.975, 2), 4.302652729749462, 1e-9);
  CHECK_CLOSE(apps::t_quantile(0.975, 3), 3.1824463052837078, 1e-9);
  CHECK_CLOSE(apps::t_quantile(0.975, 4), 2.7764451051977934, 1e-9);
  CHECK_CLOSE(apps::t_quantile(0.975, 9), 2.262157162798205, 1e-9);
  CHECK_CLOSE(apps::t_quantile(0.975, 30), 2.0422724563012378, 1e-9);
  CHECK_CLOSE(apps::t_quantile(0.975, 999), 1.9623414611334493, 1e-9);
  CHECK_CLOSE(apps::t_quantile(0.8, 4), 0.9409645772351816, 1e-9);
  CHECK_CLOSE(apps::t_quantile(0.8, 7), 0.8960296443137653, 1e-9);
}

TEST_CASE("the paired interval") {
  const auto check = [](const Values& differences, const Values& expected, std::string_view verdict) {
    const apps::PairedTest test(differences);
    CHECK_CLOSE((Values{test.low, test.mean, test.high}), expected, 1e-9);
    CHECK(test.verdict() == verdict);
  };
  check({0.012, 0.019, 0.004, 0.015, 0.011}, {0.00532024018063, 0.0122, 0.0190797598194}, "worse");
  check({-0.044, -0.031, -0.052}, {-0.0686620681909, -0.0423333333333, -0.0160045984757}, "better");
  check({0.01, -0.02, 0.005, -0.001}, {-0.0223889078206, -0.0015, 0.0193889078206}, "inconclusive");
  check({0.3, 0.4}, {-0.285310236809, 0.35, 0.985310236809}, "inconclusive");
  check({0, 0, 0}, {0, 0, 0}, "inconclusive");
  CHECK(apps::PairedTest({5}).verdict() == std::string_view("inconclusive"));
}

TEST_CASE("noise is called a difference one time in twenty, and a detectable one is found four times in five") {
  Rng rng{1};
  constexpr int kStudies = 2000, kSeeds = 5;
  const auto noise = randn<double>({kStudies, kSeeds}, rng);
  const double detectable = apps::PairedTest({-1, -1, 0, 1, 1}).detectable;  // Their deviation is 1.
  double alarms = 0, finds = 0;
  for (Index study = 0; study < kStudies; ++study) {
    alarms += apps::PairedTest(values(noise[study])).verdict() != std::string_view("inconclusive") ? 1 : 0;
    finds += apps::PairedTest(values(noise[study] + detectable)).low > 0 ? 1 : 0;
  }
  // Four standard errors of a share of 2,000
  CHECK(std::abs(alarms / kStudies - 0.05) < 0.02);
  CHECK(std::abs(finds / kStudies - 0.8) < 0.036);
}

TEST_CASE("a scaling law is found again, and with noise its intervals hold the truth") {
  const auto points = [](double noise, Rng rng) {
    std::vector<apps::ScalingPoint> all;
    for (const double n : {1e5, 1e6, 1e7}) {
      for (const double d : {1e6, 1e7, 1e8})
        all.push_back(
            {n, d,
             1.7 + 400 / std::pow(n, 0.34) + 410 / std::pow(d, 0.28) + noise * randn<double>({}, rng).item()});
    }
    return all;
  };
  const auto exact = points(0, Rng{});
  const apps::ScalingLaw law = apps::fit_scaling_law(exact, {1e6, 1e7});
  CHECK_CLOSE(Values(law.values.begin(), law.values.end()),
              (Values{1.7, 400 / std::pow(1e6, 0.34), 0.34, 410 / std::pow(1e7, 0.28), 0.28}), 1e-3);
  const auto fit = apps::ScalingFit::of(points(0.02, Rng{1}));
  REQUIRE(fit);
  CHECK((fit->low[2] < 0.34 && 0.34 < fit->high[2] && fit->high[2] - fit->low[2] < 0.05));
  CHECK(std::abs(fit->predicted - exact.back().loss) < 0.1);
  CHECK_FALSE(apps::ScalingFit::of({exact.begin(), exact.begin() + 6}));
}

}  // namespace
}  // namespace gradus::testing
