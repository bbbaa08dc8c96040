#pragma once

// The model in double, for gradcheck and the tests, which link gradus_double.

#include "common/instances/models.hpp"

#define GRADUS_DOUBLE_INSTANCES(linkage)           \
  GRADUS_CPU_KERNEL_INSTANCES(linkage, double)     \
  GRADUS_TENSOR_INSTANCES(linkage, double, Cpu)    \
  GRADUS_PARAMETER_INSTANCES(linkage, double, Cpu) \
  GRADUS_MODEL_INSTANCES(linkage, double, Cpu)

namespace gradus {
GRADUS_DOUBLE_INSTANCES(extern)
GRADUS_DERIVATIVE_INSTANCES(extern, double, Cpu)
}  // namespace gradus
