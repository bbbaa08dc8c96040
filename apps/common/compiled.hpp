#pragma once

// The heavy templates, compiled once for each element type by compiled.cpp and shared by all apps and tests.

#include "gradus/gradus.hpp"
#include "gradus/train/recipe.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and keywords
#define GRADUS_INSTANTIATE_MODEL(linkage, T, D) \
  linkage template class nn::Gpt<T, D>;         \
  linkage template detail::Variants<T, D>& detail::variants<T, D>();

#define GRADUS_INSTANTIATE_OPTIMIZER(linkage, P, D) \
  linkage template optim::Optimizer<P, D> train::make_optimizer(const nn::Parameters<P, D>&, const train::Recipe&);

#define GRADUS_INSTANTIATE_CPU_KERNELS(linkage, T)                                          \
  linkage template void cpu::detail::gemm(const detail::Gemm<T, T>&);                       \
  linkage template void cpu::detail::attention_forward(const detail::AttentionProblem<T>&); \
  linkage template void cpu::detail::attention_backward(const detail::AttentionProblem<T>&, \
                                                        const detail::AttentionGradients<T>&);
// NOLINTEND(bugprone-macro-parentheses)

namespace gradus {
GRADUS_INSTANTIATE_MODEL(extern, float, Cpu)
GRADUS_INSTANTIATE_MODEL(extern, bf16, Cpu)
GRADUS_INSTANTIATE_MODEL(extern, double, Cpu)
GRADUS_INSTANTIATE_OPTIMIZER(extern, float, Cpu)
GRADUS_INSTANTIATE_CPU_KERNELS(extern, float)
GRADUS_INSTANTIATE_CPU_KERNELS(extern, bf16)
GRADUS_INSTANTIATE_CPU_KERNELS(extern, double)
extern template void cpu::detail::gemm(const detail::Gemm<bf16, float>&);
#ifdef GRADUS_HAS_CUDA
GRADUS_INSTANTIATE_MODEL(extern, float, Cuda)
GRADUS_INSTANTIATE_MODEL(extern, bf16, Cuda)
GRADUS_INSTANTIATE_OPTIMIZER(extern, float, Cuda)
#endif
}  // namespace gradus
