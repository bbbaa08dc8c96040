// Higher derivatives on a GPU, in float and bf16.

#include "common/instances/models.hpp"

namespace gradus {
GRADUS_DERIVATIVE_INSTANCES(, float, Cuda)
}  // namespace gradus
