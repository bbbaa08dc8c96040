#pragma once

#include <cublas_v2.h>

#include <cstdint>

// The one computation behind the emulator's cuBLAS and cuBLASLt.

namespace gradus::emulator {

/// A batch of column-major matrices, as they are stored.
struct StoredMatrix {
  const void* data;
  cudaDataType type;
  std::int64_t rows, columns, leading, batch_stride = 0;
};

/// d = alpha·op(a)·op(b) + beta·c + bias, where the bias has d's type and an element for each of its rows.
struct Product {
  StoredMatrix a, b, c, d;
  bool transposes_a, transposes_b;
  cublasComputeType_t compute;
  const void *alpha, *beta;  ///< On the host, and read at once
  std::int64_t batch = 1;
  const void* bias = nullptr;
};

/// Rejects what cuBLAS rejects, and otherwise adds the product to the stream.
cublasStatus_t enqueue_product(const Product& product, cudaStream_t stream);

}  // namespace gradus::emulator
