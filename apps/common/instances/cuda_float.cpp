// The model in float on a GPU. It is built by nvcc, or against the emulator.

#include "common/instances/models.hpp"

namespace gradus {
GRADUS_CUDA_FLOAT_INSTANCES()
}  // namespace gradus
