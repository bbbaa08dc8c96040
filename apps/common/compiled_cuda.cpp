// Built once for each GRADUS_ELEMENT, by nvcc or against the emulator.

#include "common/compiled.hpp"

namespace gradus {
GRADUS_INSTANTIATE_MODEL(, GRADUS_ELEMENT, Cuda)
#ifdef GRADUS_WITH_OPTIMIZER
GRADUS_INSTANTIATE_OPTIMIZER(, GRADUS_ELEMENT, Cuda)
#endif
}  // namespace gradus
