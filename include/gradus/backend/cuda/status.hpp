#pragma once

// Turns CUDA's and cuBLAS's statuses into errors that say what to do.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <string>

#include "gradus/backend/cuda/intrinsics.hpp"
#include "gradus/core/error.hpp"

namespace gradus::cuda::detail {

using namespace gradus::detail;

/// The current GPU's compute capability, such as 90; or 0.
inline int architecture() {
  int device = 0, major = 0, minor = 0;
  const bool is_known = cudaGetDevice(&device) == cudaSuccess &&
                        cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device) == cudaSuccess &&
                        cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device) == cudaSuccess;
  return is_known ? 10 * major + minor : 0;
}

inline std::string explain(cudaError_t status) {
  const std::string toolkit = fmt::format("CUDA {}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  std::string built_for;
  for (const int target : kBuiltFor)
    built_for += fmt::format("{}sm_{}", built_for.empty() ? "" : ", ", target / 10);
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      return "there is no NVIDIA driver, or it is too old for " + toolkit +
             "; install or update it, and check with nvidia-smi";
    case cudaErrorSystemDriverMismatch:
      return "NVIDIA's driver was updated while its old kernel module is still loaded; reboot";
    case cudaErrorNoDevice:
      return "the NVIDIA driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorUnsupportedPtxVersion:
      return fmt::format(
          "the GPU is sm_{0}, and this program was built with {1} for {2}; build it again with "
          "-DCMAKE_CUDA_ARCHITECTURES={0}",
          architecture(), toolkit, built_for);
    case cudaErrorMemoryAllocation:
      return "the GPU is out of memory; see with nvidia-smi what else is using it";
    default:
      return fmt::format("{} ({})", cudaGetErrorString(status), cudaGetErrorName(status));
  }
}

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // Clears it, so that the host program does not see it too
  const std::string reason = fmt::format("{} failed: {}", call, explain(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory("cuda", reason);
  throw DeviceError("cuda", reason);
}

inline void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) check(cudaErrorMemoryAllocation, call);
  throw DeviceError("cuda", fmt::format("{} failed: {}", call, cublasGetStatusName(status)));
}

/// Whether cuBLAS has no kernel for a problem, and so has not started on it.
inline bool is_unsupported(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH;
}

}  // namespace gradus::cuda::detail
