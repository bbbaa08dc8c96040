// Gives the tests' copy of gradcheck an op that must fail.

#include "common/instances/double.hpp"
#include "gradus/check/register_op.hpp"

namespace {

using namespace gradus;

[[maybe_unused]] const bool kIsRegistered = [] {
  check::register_op<double, Cpu>("faulty", "a w", check::Domain::kAny, [](const auto& x) {
    return record("negate", -x[0].detach(), inputs(x[0]), [](const auto& dy, auto dx) { dx += dy; });
  });
  return true;
}();

}  // namespace
