#pragma once

// The templates that save, load and score a model, compiled once for all apps.

#include "common/instances/models.hpp"
#include "gradus/io/model_folder.hpp"
#include "gradus/train/checkpoint.hpp"
#include "gradus/train/evaluate.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and keywords
// clang-format off
#define GRADUS_MODEL_FILE_INSTANCES(linkage, T, D)                                                                 \
  linkage template void io::save_model(const nn::Gpt<T, D>&, const io::Path&, const io::ModelExtras&);             \
  linkage template void io::load_weights(const nn::Gpt<T, D>&, const io::Path&);                                   \
  linkage template bool detail::read_weights(const nn::Gpt<T, D>&, const io::Path&);                               \
  linkage template nn::Gpt<T, D> io::as_saved(const nn::Gpt<T, D>&, const std::string&);                           \
  linkage template nn::Gpt<T, D> io::load_model<T, D>(const io::Path&);                                            \
  linkage template train::Score train::evaluate(const nn::Gpt<T, D>&, const data::TokenStream&,                    \
                                                const train::EvaluateOptions&);

#define GRADUS_FILE_INSTANCES(linkage, D)                                                                          \
  GRADUS_MODEL_FILE_INSTANCES(linkage, float, D)                                                                   \
  GRADUS_MODEL_FILE_INSTANCES(linkage, bf16, D)                                                                    \
  linkage template void train::save_checkpoint(const io::Path&, const nn::ModuleOf<float, D>&,                     \
                                               const optim::Optimizer<float, D>&, io::Metadata);
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

namespace gradus {
GRADUS_FILE_INSTANCES(extern, Cpu)
#ifdef GRADUS_HAS_CUDA
GRADUS_FILE_INSTANCES(extern, Cuda)
#endif
}  // namespace gradus
