#pragma once

// The templates that are worth compiling once. Each macro declares its instances when `linkage` is `extern`, and
// defines them when that is empty. T is the element type and D the device.

#include "gradus/gradus.hpp"
#include "gradus/train/trainer.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and keywords
// clang-format off

/// A tensor, and the ops that the layers are made of.
#define GRADUS_TENSOR_INSTANCES(linkage, T, D)                                                                     \
  linkage template class Tensor<T, D>;                                                                             \
  linkage template class detail::GradNode<T, D>;                                                                   \
  linkage template const Tensor<T, D>& Tensor<T, D>::copy_(const Tensor<T, D>&) const&;                            \
  linkage template const Tensor<T, D>& Tensor<T, D>::fill_(int) const&;                                            \
  linkage template const Tensor<T, D>& Tensor<T, D>::fill_(double) const&;                                         \
  linkage template Tensor<T, D> detail::copy_as<T>(const Tensor<T, D>&);                                           \
  linkage template Tensor<T, D> detail::sum_to(const Tensor<T, D>&, const Shape&);                                 \
  linkage template Tensor<T, D> detail::affine(const char*, const Tensor<T, D>&, Wide<T>, Wide<T>);                \
  linkage template void detail::add_input(detail::Record&, const Tensor<T, D>&, std::size_t);                      \
  linkage template Tensor<T, D> detail::attach(const char*, Tensor<T, D>,                                          \
                                               std::unique_ptr<detail::Record, detail::DeleteRecord>);             \
  linkage template detail::ErasedTensor detail::erased(const Tensor<T, D>&);                                       \
  linkage template void detail::observe_list(const char*, Tensor<T, D>&, std::span<const detail::ErasedTensor>);   \
  linkage template Tensor<T, D> zeros<T, D>(const Shape&);                                                         \
  linkage template Tensor<T, D> ones<T, D>(const Shape&);                                                          \
  linkage template Tensor<T, D> operator+(const Tensor<T, D>&, const Tensor<T, D>&);                               \
  linkage template Tensor<T, D> operator-(const Tensor<T, D>&, const Tensor<T, D>&);                               \
  linkage template Tensor<T, D> operator*(const Tensor<T, D>&, const Tensor<T, D>&);                               \
  linkage template Tensor<T, D> sum(const Tensor<T, D>&, const Axes&, bool);                                       \
  linkage template Tensor<T, D> mean(const Tensor<T, D>&, const Axes&, bool);                                      \
  linkage template Tensor<T, D> matmul(const Tensor<T, D>&, const Tensor<T, D>&);                                  \
  linkage template Tensor<T, D> softmax(const Tensor<T, D>&, Index);                                               \
  linkage template Tensor<T, D> cat(const std::vector<Tensor<T, D>>&, Index);                                      \
  linkage template Tensor<T, D> dropout(const Tensor<T, D>&, double, const DeviceRng<D>&);                         \
  linkage template Tensor<T, D> gated<Silu>(const Tensor<T, D>&);                                                  \
  linkage template Tensor<T, D> rope(Tensor<T, D>, const Tensor<Wide<T>, D>&, Index);                              \
  linkage template Tensor<T, D> rms_norm(const Tensor<T, D>&, const Tensor<Wide<T>, D>&, double);                  \
  linkage template Tensor<T, D> layer_norm(const Tensor<T, D>&, const Tensor<Wide<T>, D>&,                         \
                                           const Tensor<Wide<T>, D>&, double);                                     \
  linkage template Tensor<T, D> linear(const Tensor<T, D>&, const Tensor<Wide<T>, D>&, const Tensor<Wide<T>, D>&,  \
                                       const Tensor<T, D>&);                                                       \
  linkage template Tensor<T, D> attention(const Tensor<T, D>&, const Tensor<T, D>&, const Tensor<T, D>&,           \
                                          const AttentionOptions<T, D>&);                                          \
  linkage template Tensor<T, D> packed_attention(const Tensor<T, D>&, Index, const AttentionOptions<T, D>&);       \
  linkage template Tensor<Wide<T>, D> linear_cross_entropy(const Tensor<T, D>&, const Tensor<Wide<T>, D>&,         \
                                                           const Tensor<Index, D>&, CrossEntropyOptions, Index,    \
                                                           const Tensor<Wide<T>, D>&);

/// The layers and the GPT.
#define GRADUS_MODEL_INSTANCES(linkage, T, D)                                                                      \
  linkage template Tensor<T, D> nn::tap(std::string_view, const Tensor<T, D>&);                                    \
  linkage template class nn::Linear<T, D>;                                                                         \
  linkage template class nn::StackedLinear<T, D>;                                                                  \
  linkage template class nn::SelfAttention<T, D>;                                                                  \
  linkage template class nn::Dsmfn<T, D>;                                                                          \
  linkage template class nn::Pass<T, D>;                                                                           \
  linkage template class nn::Branch<nn::Attention<T, D>>;                                                          \
  linkage template class nn::Branch<nn::Ffn<T, D>>;                                                                \
  linkage template class nn::Block<T, D>;                                                                          \
  linkage template class nn::Stack<T, D>;                                                                          \
  linkage template detail::Variants<T, D>& detail::variants<T, D>();                                               \
  linkage template nn::GptConfig nn::resolve<T, D>(const nn::GptConfig&);                                          \
  linkage template class nn::Gpt<T, D>;                                                                            \
  linkage template class nn::Generator<T, D>;

/// What depends only on the type P of the parameters.
#define GRADUS_PARAMETER_INSTANCES(linkage, P, D)                                                                  \
  linkage template class nn::ModuleOf<P, D>;                                                                       \
  linkage template Tensor<P, D> rand<P, D>(const Shape&, Rng&);                                                    \
  linkage template Tensor<P, D> randn<P, D>(const Shape&, Rng&);

#define GRADUS_OPTIMIZER_INSTANCES(linkage, P, D)                                                                  \
  linkage template class optim::Optimizer<P, D>;                                                                   \
  linkage template Index optim::Optimizer<P, D>::add_group(const nn::Parameters<P, D>&, const optim::AdamWOptions&);\
  linkage template Index optim::Optimizer<P, D>::add_group(const nn::Parameters<P, D>&, const optim::MuonOptions&);\
  linkage template Index optim::Optimizer<P, D>::add_group(const nn::Parameters<P, D>&, const optim::SgdOptions&); \
  linkage template Tensor<P, D> detail::gradient_norm(const detail::Slots<P, D>&);                                 \
  linkage template optim::Optimizer<P, D> train::make_optimizer(const nn::Parameters<P, D>&, const train::Recipe&);

/// Other ops that most programs use.
#define GRADUS_COMMON_OP_INSTANCES(linkage, T, D)                                                                  \
  linkage template Tensor<T, D> abs(const Tensor<T, D>&);                                                          \
  linkage template Tensor<T, D> square(const Tensor<T, D>&);                                                       \
  linkage template Tensor<T, D> sqrt(const Tensor<T, D>&);                                                         \
  linkage template Tensor<T, D> exp(const Tensor<T, D>&);                                                          \
  linkage template Tensor<T, D> log(const Tensor<T, D>&);                                                          \
  linkage template Tensor<T, D> tanh(const Tensor<T, D>&);                                                         \
  linkage template Tensor<T, D> sigmoid(const Tensor<T, D>&);                                                      \
  linkage template Tensor<T, D> relu(const Tensor<T, D>&);                                                         \
  linkage template Tensor<T, D> silu(const Tensor<T, D>&);                                                         \
  linkage template Tensor<T, D> gelu(const Tensor<T, D>&);                                                         \
  linkage template Tensor<T, D> log_softmax(const Tensor<T, D>&, Index);                                           \
  linkage template Tensor<T, D> max(const Tensor<T, D>&, const Axes&, bool);                                       \
  linkage template Tensor<Index, D> argmax(const Tensor<T, D>&, Index, bool);                                      \
  linkage template Tensor<T, D> where(const Tensor<bool, D>&, const Tensor<T, D>&, const Tensor<T, D>&);           \
  linkage template Tensor<T, D> binary<detail::Divide>(const char*, const Tensor<T, D>&, const Tensor<T, D>&,      \
                                                       detail::Divide);                                            \
  linkage template Tensor<Wide<T>, D> mse_loss(const Tensor<T, D>&, const Tensor<T, D>&, Reduce);                  \
  linkage template Tensor<Wide<T>, D> cross_entropy(const Tensor<T, D>&, const Tensor<Index, D>&,                  \
                                                    CrossEntropyOptions);                                          \
  linkage template std::string to_string(const Tensor<T, D>&);

/// What `grad` needs for higher derivatives, in the wide type A.
#define GRADUS_DERIVATIVE_INSTANCES(linkage, A, D)                                                                 \
  linkage template void detail::install_composed_forms<A, D>();                                                             \
  linkage template std::vector<Tensor<A, D>> detail::checked_gradients(                                            \
      const std::vector<Tensor<A, D>>&, const std::vector<Tensor<A, D>>&, const GradOptions<A, D>&);

/// The CPU's kernels, and the loops that every elementwise op shares.
#define GRADUS_CPU_KERNEL_INSTANCES(linkage, T)                                                                    \
  linkage template void cpu::detail::gemm(const detail::Gemm<T, T>&);                                              \
  linkage template void cpu::detail::attention_forward(const detail::AttentionProblem<T>&);                        \
  linkage template void cpu::detail::attention_backward(const detail::AttentionProblem<T>&,                        \
                                                        const detail::AttentionGradients<T>&);                     \
  linkage template const Wide<T>* cpu::detail::stage_input(const T*, Index, Index, Wide<T>*);                      \
  linkage template void cpu::detail::unstage_output(const Wide<T>*, Index, T*, Index);

// What the library gradus::compiled holds: one of these in each of its files.
#define GRADUS_FLOAT_INSTANCES(linkage)                                                                            \
  GRADUS_CPU_KERNEL_INSTANCES(linkage, float)                                                                      \
  linkage template class Tensor<Index, Cpu>;                                                                       \
  linkage template class Tensor<bool, Cpu>;                                                                        \
  linkage template Tensor<Index, Cpu> arange<Index, Cpu>(Index, Index, Index);                                     \
  linkage template Tensor<bool, Cpu> ones<bool, Cpu>(const Shape&);                                                \
  linkage template Tensor<bool, Cpu> tril(const Tensor<bool, Cpu>&, Index);                                        \
  linkage template Tensor<bool, Cpu> triu(const Tensor<bool, Cpu>&, Index);                                        \
  GRADUS_TENSOR_INSTANCES(linkage, float, Cpu)                                                                     \
  GRADUS_COMMON_OP_INSTANCES(linkage, float, Cpu)                                                                  \
  GRADUS_PARAMETER_INSTANCES(linkage, float, Cpu)                                                                  \
  GRADUS_OPTIMIZER_INSTANCES(linkage, float, Cpu)                                                                  \
  GRADUS_MODEL_INSTANCES(linkage, float, Cpu)                                                                      \
  linkage template class train::DataParallel<Cpu>;                                                                 \
  linkage template class train::Trainer<float, Cpu>;

#define GRADUS_BF16_INSTANCES(linkage)                                                                             \
  GRADUS_CPU_KERNEL_INSTANCES(linkage, bf16)                                                                       \
  linkage template void cpu::detail::gemm(const detail::Gemm<bf16, float>&);                                       \
  GRADUS_TENSOR_INSTANCES(linkage, bf16, Cpu)                                                                      \
  linkage template Tensor<float, Cpu> detail::copy_as<float>(const Tensor<bf16, Cpu>&);                            \
  linkage template Tensor<bf16, Cpu> detail::copy_as<bf16>(const Tensor<float, Cpu>&);                             \
  GRADUS_MODEL_INSTANCES(linkage, bf16, Cpu)                                                                       \
  linkage template class train::Trainer<bf16, Cpu>;

// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
