// The model in bf16 on a GPU. It is built by nvcc, or against the emulator.

#include "common/instances/models.hpp"

namespace gradus {
GRADUS_CUDA_BF16_INSTANCES()
}  // namespace gradus
