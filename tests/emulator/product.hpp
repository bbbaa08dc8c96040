#pragma once

// The one computation behind the emulator's cuBLAS and cuBLASLt.

#include <cublasLt.h>
#include <cublas_v2.h>

#include <cstdint>

namespace gradus::emulator {

/// A batch of column-major matrices, as they are stored.
struct StoredMatrix {
  const void* data;
  cudaDataType type;
  std::int64_t rows, columns, leading, batch_stride = 0;
};

/// d = epilogue(alpha·op(a)·op(b) + beta·c). The bias and GELU's input all have d's type.
struct Product {
  StoredMatrix a, b, c, d;
  bool transposes_a, transposes_b;
  cublasComputeType_t compute;
  const void *alpha, *beta;  ///< On the host, and read at once
  std::int64_t batch = 1;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;  ///< An element for each row of d
  const void* gelu_input = nullptr;
  std::int64_t gelu_leading = 0;
};

/// Whether there is a kernel for the types on this GPU.
bool is_supported(const Product& product);

/// Rejects what cuBLAS rejects, and otherwise adds the product to the stream.
cublasStatus_t enqueue_product(const Product& product, cudaStream_t stream);

}  // namespace gradus::emulator
