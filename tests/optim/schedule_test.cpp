#include "support/testing.hpp"

namespace gradus::testing {
namespace {

Values factors(const optim::Schedule& schedule) {
  Values all;
  for (Index step = 0; step <= schedule.steps + 1; ++step) all.push_back(schedule(step));
  return all;
}

TEST_CASE("a schedule warms up, holds, decays and stays at its final factor") {
  using optim::Decay;
  CHECK_VALUES(factors({6, 2, Decay::kLinear}), 0.5, 1, 1, 0.75, 0.5, 0.25, 0, 0);
  CHECK_VALUES(factors({4, 0, Decay::kLinear, 0.5, 0.5}), 1, 1, 1, 0.75, 0.5, 0.5);
  CHECK_CLOSE(factors({3, 0, Decay::kCosine, 0.2}), (Values{1, 0.8, 0.4, 0.2, 0.2}), kTolerance<double>);
  CHECK_VALUES(factors({2, 2, Decay::kNone}), 0.5, 1, 1, 1);
  CHECK_FAILS(optim::Schedule{}(-1), "[schedule]");
}

}  // namespace
}  // namespace gradus::testing
