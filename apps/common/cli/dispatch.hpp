#pragma once

// Turns --dtype and --device into the template arguments of a program.

#include "common/cli/extensions.hpp"
#include "common/cli/program.hpp"
#include "common/instances/files.hpp"

namespace gradus::apps {

inline GpuStatus find_gpu() {
#ifdef GRADUS_HAS_CUDA
  return {cuda::unavailable_reason(), Cuda::has_fast_bf16(), cuda::detail::kIsEmulated};
#else
  return {.problem = "this build has no CUDA backend; docs/gpu.md says how to get one", .is_built = false};
#endif
}

inline void set_gpu_options([[maybe_unused]] const CommonFlags& common) {
#ifdef GRADUS_HAS_CUDA
  if (common.device != "cuda") return;
  using enum cuda::AttentionKernel;
  cuda::allow_tf32(common.tf32);
  const std::string& name = common.attention_kernel;
  cuda::set_attention_kernel(name == "fastest" ? kFastest : (name == "unfused" ? kUnfused : kDeterministic));
#endif
}

/// Calls `program<T, D>()` with the element type and the device that the flags chose.
template <class Program>
void dispatch(CommonFlags& common, Program program) {
#ifdef GRADUS_HAS_CUDA
  if (common.local_count > 1 && common.device != "cpu")
    cuda::use_gpu_of_rank(common.local_rank, common.local_count);
#endif
  common.resolve(find_gpu);
  const auto run = [&]<Floating T, Device D>() {
    if (D::kIsHost) D::allocator().set_limit(D::allocator().limit() / common.local_count);
    if (common.memory_limit > 0) D::allocator().set_limit(static_cast<Index>(common.memory_limit * 1e9));
    load_extensions(type_name<T>(), D::kName);
    program.template operator()<T, D>();
  };
#ifdef GRADUS_HAS_CUDA
  if (common.device == "cuda") {
    set_gpu_options(common);
    const bool wants_fastest = common.attention_kernel == "fastest";
    cuda::on_attention_fallback([](const std::string& reason) { note("Attention is not fused: " + reason); });
    if (common.dtype == "bf16") {
      run.template operator()<bf16, Cuda>();
    } else {
      run.template operator()<float, Cuda>();
    }
    if (wants_fastest && cuda::attention_report().fused_backward == 0)
      note("--attention-kernel fastest has no effect without a backward pass through cuDNN");
    return;
  }
#endif
  if (common.dtype == "bf16") return run.template operator()<bf16, Cpu>();
  run.template operator()<float, Cpu>();
}

}  // namespace gradus::apps
