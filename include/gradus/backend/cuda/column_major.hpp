#pragma once

// Describes a row-major product to cuBLAS, which is column-major. It reads each matrix as its transpose, so c = a·b
// is computed as cᵀ = bᵀ·aᵀ, and nothing is copied.

#include <limits>

#include "gradus/backend/problems.hpp"

namespace gradus::detail {

template <class T>
struct BlasOperand {
  T* data;
  bool transposes;    // Whether BLAS must transpose what is stored
  int rows, columns;  // Of what is stored
  int leading;        // The distance between stored columns
  Index batch_stride;
};

/// c[m, n] = op(a)[m, k]·op(b)[k, n], in BLAS's terms.
template <Floating In, Floating Out>
struct BlasProduct {
  int m, n, k, batch;
  BlasOperand<const In> a, b;
  BlasOperand<Out> c;
};

inline int blas_int(Index size) {
  require(size <= std::numeric_limits<int>::max(), "matmul",
          "on the GPU, each size and stride must be below 2^31; got {}", size);
  return static_cast<int>(size);
}

/// The operand that BLAS reads as the transpose of a [rows, columns] matrix.
template <class T>
BlasOperand<T> transposed_operand(const Matrix<T>& matrix, Index rows, Index columns) {
  const bool by_rows = columns == 1 || (matrix.column_stride == 1 && (rows == 1 || matrix.row_stride >= columns));
  const Index length = by_rows ? columns : rows, lines = by_rows ? rows : columns;
  // With one line the stride is never used, but BLAS still wants it to be at least the length.
  const Index leading = lines == 1 ? length : (by_rows ? matrix.row_stride : matrix.column_stride);
  return {matrix.data, !by_rows, blas_int(length), blas_int(lines), blas_int(leading), matrix.batch_stride};
}

/// No size may be 0.
template <Floating In, Floating Out>
BlasProduct<In, Out> to_column_major(const Gemm<In, Out>& p) {
  return {blas_int(p.n),
          blas_int(p.m),
          blas_int(p.k),
          blas_int(p.batch),
          transposed_operand(p.b, p.k, p.n),
          transposed_operand(p.a, p.m, p.k),
          transposed_operand(p.c, p.m, p.n)};
}

}  // namespace gradus::detail
