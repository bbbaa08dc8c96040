// The model in double, which checks the gradients of the others.

#include "common/instances/double.hpp"

namespace gradus {
GRADUS_DOUBLE_INSTANCES()
}  // namespace gradus
