#pragma once

// The `Cuda` device, and the settings of the CUDA backend.

#include <optional>
#include <string>

#include "gradus/backend/cuda/attention/fused_attention.hpp"
#include "gradus/backend/cuda/graph.hpp"
#include "gradus/backend/cuda/indexing.hpp"
#include "gradus/backend/device.hpp"

namespace gradus {

namespace cuda {

namespace detail {

struct EmptyKernel {
  GRADUS_HOST_DEVICE void operator()(Index /*index*/) const {}
};

}  // namespace detail

/// Why this process cannot use a GPU, and what to do about it; or nothing, if it can. A template, so that only the
/// files that ask compile the kernel which it tries.
template <class Probe = detail::EmptyKernel>
std::optional<std::string> unavailable_reason() {
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count == 0) status = cudaErrorNoDevice;
  if (status == cudaSuccess)
    status = detail::start_kernel<Probe, Index>(detail::each_kernel<Probe>, 1, 1, 0, nullptr, {}, 1);
  if (status == cudaSuccess) return std::nullopt;
  static_cast<void>(cudaGetLastError());
  return detail::explain(status);
}

/// Gives each of a machine's processes its own GPU. Call it before any other use of the backend. Where a process
/// sees only one, the launcher has chosen.
inline void use_gpu_of_rank(Index local_rank, Index local_count) {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count <= 1) return;
  require(local_count <= count, "cuda",
          "each process needs a GPU of its own; got {} processes on a machine with {}", local_count, count);
  detail::check(cudaSetDevice(static_cast<int>(local_rank)), "cudaSetDevice");
}

/// Lets float products round their inputs to 11 significant bits, which tensor cores multiply several times faster.
inline void allow_tf32(bool allowed = true) { detail::Blas::allows_tf32() = allowed; }

}  // namespace cuda

/// The CUDA backend, on the thread's current GPU. backend/device.hpp explains its members. One thread at a time may
/// use it.
struct Cuda {
  static constexpr const char* kName = "cuda";
  static constexpr bool kIsHost = false;
  static constexpr Index kChunkElements = Index{1} << 27;
  static constexpr bool kMayHaveFastBf16 = true;
  using Graph = cuda::detail::Graph;

  static bool has_fast_bf16() { return cuda::detail::architecture() >= 80; }
  static CachingAllocator& allocator() { return cuda::detail::allocator(); }

  static void upload(void* target, const void* source, Index bytes) { stream().upload(target, source, bytes); }
  static void download(void* target, const void* source, Index bytes) { stream().download(target, source, bytes); }
  static void synchronize() { stream().synchronize(); }

  /// For memory that another library uses too. A fault is left for the next `synchronize`.
  static void wait_for_all_streams() noexcept { static_cast<void>(cudaDeviceSynchronize()); }
  static int ordinal() {
    int device = 0;
    cuda::detail::check(cudaGetDevice(&device), "cudaGetDevice");
    return device;
  }

  template <Scalar A, class Function, Element Out, class... In>
  static void map(const Shape& shape, const Function& function, const detail::Strided<Out>& out,
                  const detail::Strided<In>&... in) {
    cuda::detail::map<A>(shape, function, out, in...);
  }

  template <std::floating_point A, class Kernel>
  static void rows(Index count, Index width, const Kernel& kernel) {
    cuda::detail::rows<A>(count, width, kernel);
  }

  template <std::invocable<Index> Kernel>
  static void for_each(Index count, Index /*cost*/, const Kernel& kernel) {
    cuda::detail::for_each(count, kernel);
  }

  template <Floating In, Floating Out>
  static void gemm(const detail::Gemm<In, Out>& problem) {
    cuda::detail::gemm(problem);
  }

  /// False, with nothing written, if there is no fast kernel for the two together. Only bf16 is offered, because
  /// cuBLASLt does not promise float's precision for its GELU.
  template <Floating Out>
  static bool try_gemm(const detail::Gemm<bf16, Out>& problem, const detail::Epilogue<Out>& epilogue) {
    return cuda::detail::try_gemm(problem, epilogue);
  }

  template <Floating T, Floating Sum>
  static void scatter_add(const detail::ScatterAdd<T, Sum>& problem) {
    cuda::detail::scatter_add(problem);
  }

  template <class Check = cuda::detail::CheckIndex>
  static void check_indices(const Index* indices, Index count, const detail::IndexRange& range) {
    cuda::detail::for_each(count, Check{indices, range, stream().index_fault()});
  }

  template <Floating T>
  static void attention(const detail::AttentionProblem<T>& problem) {
    cuda::detail::attention(cuda::detail::SdpaCall<T>{problem});
  }

  template <Floating T>
  static void attention_backward(const detail::AttentionProblem<T>& problem,
                                 const detail::AttentionGradients<T>& gradients) {
    cuda::detail::attention(cuda::detail::SdpaCall<T>{problem, gradients});
  }

 private:
  static cuda::detail::Stream& stream() { return cuda::detail::Stream::instance(); }
};

static_assert(Device<Cuda>);

}  // namespace gradus
