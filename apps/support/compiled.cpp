// Built once for each GRADUS_ELEMENT.

#include "support/compiled.hpp"

namespace gradus {
GRADUS_INSTANTIATE_MODEL(, GRADUS_ELEMENT, Cpu)
GRADUS_INSTANTIATE_CPU_KERNELS(, GRADUS_ELEMENT)
}  // namespace gradus
