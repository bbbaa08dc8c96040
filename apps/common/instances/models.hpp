#pragma once

// The templates that the apps and the tests share: those of gradus::compiled, and the same on a GPU.

#include "gradus/compiled/compiled.hpp"

#define GRADUS_CUDA_FLOAT_INSTANCES(linkage)       \
  GRADUS_TENSOR_INSTANCES(linkage, float, Cuda)    \
  GRADUS_PARAMETER_INSTANCES(linkage, float, Cuda) \
  GRADUS_OPTIMIZER_INSTANCES(linkage, float, Cuda) \
  GRADUS_MODEL_INSTANCES(linkage, float, Cuda)

#define GRADUS_CUDA_BF16_INSTANCES(linkage)    \
  GRADUS_TENSOR_INSTANCES(linkage, bf16, Cuda) \
  GRADUS_MODEL_INSTANCES(linkage, bf16, Cuda)

namespace gradus {
#ifdef GRADUS_HAS_CUDA
GRADUS_CUDA_FLOAT_INSTANCES(extern)
GRADUS_CUDA_BF16_INSTANCES(extern)
GRADUS_DERIVATIVE_INSTANCES(extern, float, Cuda)
#endif
}  // namespace gradus
