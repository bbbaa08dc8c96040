// The calls of cuBLAS that the backend makes.

#include "emulator/machine.hpp"
#include "emulator/product.hpp"

struct cublasContext {
  cudaStream_t stream = nullptr;
};

using namespace gradus::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

const char* cublasGetStatusName(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_INVALID_VALUE) return "CUBLAS_STATUS_INVALID_VALUE";
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED" : "CUBLAS_STATUS_EXECUTION_FAILED";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return settings().has_driver ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t /*handle*/, void* workspace, std::size_t /*bytes*/) {
  const bool is_usable = is_device_pointer(workspace) && reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0;
  return is_usable ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                                          int m, int n, int k, const void* alpha, const void* a,
                                          cudaDataType a_type, int lda, long long a_stride, const void* b,
                                          cudaDataType b_type, int ldb, long long b_stride, const void* beta,
                                          void* c, cudaDataType c_type, int ldc, long long c_stride, int batch,
                                          cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  // The manual says that no stride may be 0, though cuBLAS is not known to check.
  if (batch > 1 && (a_stride == 0 || b_stride == 0 || c_stride == 0)) return CUBLAS_STATUS_INVALID_VALUE;
  const bool transposes_a = op_a != CUBLAS_OP_N, transposes_b = op_b != CUBLAS_OP_N;
  const StoredMatrix left{a, a_type, transposes_a ? k : m, transposes_a ? m : k, lda, a_stride};
  const StoredMatrix right{b, b_type, transposes_b ? n : k, transposes_b ? k : n, ldb, b_stride};
  const StoredMatrix result{c, c_type, m, n, ldc, c_stride};
  return enqueue_product({left, right, result, result, transposes_a, transposes_b, compute, alpha, beta, batch},
                         handle->stream);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n,
                            int k, const void* alpha, const void* a, cudaDataType a_type, int lda, const void* b,
                            cudaDataType b_type, int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0, beta,
                                    c, c_type, ldc, 0, 1, compute, algorithm);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
