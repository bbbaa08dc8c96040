// Higher derivatives in double, for gradcheck and the tests.

#include "common/instances/double.hpp"

namespace gradus {
GRADUS_DERIVATIVE_INSTANCES(, double, Cpu)
}  // namespace gradus
