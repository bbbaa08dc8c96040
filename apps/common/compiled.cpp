// Built once for each GRADUS_ELEMENT.

#include "common/compiled.hpp"

namespace gradus {
GRADUS_INSTANTIATE_MODEL(, GRADUS_ELEMENT, Cpu)
GRADUS_INSTANTIATE_CPU_KERNELS(, GRADUS_ELEMENT)
#ifdef GRADUS_WITH_MIXED_GEMM
template void cpu::detail::gemm(const detail::Gemm<bf16, float>&);
#endif
#ifdef GRADUS_WITH_OPTIMIZER
GRADUS_INSTANTIATE_OPTIMIZER(, GRADUS_ELEMENT, Cpu)
#endif
}  // namespace gradus
