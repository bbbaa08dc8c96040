#pragma once

// The process's cuBLAS state, and cuBLAS's names for our types.

#include <cublasLt.h>

#include "gradus/backend/cuda/memory.hpp"
#include "gradus/backend/cuda/stream.hpp"

namespace gradus::cuda::detail {

/// The handles of cuBLAS and cuBLASLt, and the workspace that they share.
struct Blas {
  static constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

  /// Never destroyed: by then the driver may be gone.
  static const Blas& instance() {
    static const auto* const blas = new Blas;
    return *blas;
  }

  static bool& allows_tf32() {
    static bool allowed = false;
    return allowed;
  }

  cublasHandle_t handle = nullptr;
  cublasLtHandle_t lt_handle = nullptr;
  Buffer<char> workspace{kWorkspaceBytes};

 private:
  Blas() {
    check(cublasCreate(&handle), "cublasCreate");
    check(cublasLtCreate(&lt_handle), "cublasLtCreate");
    check(cublasSetStream(handle, Stream::instance().handle()), "cublasSetStream");
    // After the stream, since setting that resets it. Without one, cuBLAS would allocate inside a graph.
    check(cublasSetWorkspace(handle, workspace.data(), kWorkspaceBytes), "cublasSetWorkspace");
    check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "cublasSetMathMode");
  }
};

template <Floating T>
inline constexpr cudaDataType kDataType =
    std::same_as<T, bf16> ? CUDA_R_16BF : (std::same_as<T, float> ? CUDA_R_32F : CUDA_R_64F);

template <Floating In>
cublasComputeType_t compute_type() {
  if (std::same_as<In, double>) return CUBLAS_COMPUTE_64F;
  return std::same_as<In, float> && Blas::allows_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

inline cublasOperation_t operation(bool transposes) { return transposes ? CUBLAS_OP_T : CUBLAS_OP_N; }

}  // namespace gradus::cuda::detail
