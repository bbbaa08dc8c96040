#pragma once

// The matrix product, with broadcasting over batch axes.

#include "gradus/ops/support/mismatch.hpp"
#include "gradus/ops/support/summation.hpp"

namespace gradus {
namespace detail {

/// x if GEMM can read its last two axes in place, otherwise a copy.
template <Floating T, Device D>
Tensor<T, D> gemm_ready(const Tensor<T, D>& x) {
  const auto is_dense = [&](int inner, int outer) {
    return (x.strides()[inner] == 1 || x.shape()[inner] == 1) &&
           (x.strides()[outer] >= x.shape()[inner] || x.shape()[outer] == 1);
  };
  return is_dense(-1, -2) || is_dense(-2, -1) ? x : copy_as<T>(x);
}

/// The last two axes of a gemm_ready tensor, and the axis before them as the batch.
template <Floating T, Device D>
Matrix<const T> as_matrix(const Tensor<T, D>& x) {
  const Index rows = x.shape()[-2], columns = x.shape()[-1], batch_stride = x.rank() > 2 ? x.strides()[-3] : 0;
  // The stride of an axis of size 1 is arbitrary, and is replaced by one that a BLAS accepts.
  if (columns == 1 || (x.strides()[-1] == 1 && (rows == 1 || x.strides()[-2] >= columns))) {
    return {x.data(), larger(rows == 1 ? columns : x.strides()[-2], 1), 1, batch_stride};
  }
  return {x.data(), 1, larger(x.strides()[-1], 1), batch_stride};
}

/// [..., m, k] times [..., k, n], outside the graph.
template <Floating T, Device D>
Tensor<T, D> batched_matmul(const Tensor<T, D>& a, const Tensor<T, D>& b) {
  const Index m = a.size(-2), k = a.size(-1), n = b.size(-1);
  const auto batch_of = [](const Shape& shape) { return shape.without(-1).without(-1); };
  const Shape batch = broadcast_shapes("matmul", batch_of(a.shape()), batch_of(b.shape()));
  const auto matrices = [&](Index rows, Index columns) {
    return batch.inserted(batch.rank(), columns).inserted(batch.rank(), rows);
  };
  if (k == 1) return map<T>("matmul", Product{}, a, b);
  auto c = Tensor<T, D>::empty(matrices(m, n));
  // Against a single matrix, the whole batch is one tall matrix.
  const Index folded_batch = b.rank() == 2 ? batch.numel() : 1, count = b.rank() == 2 ? 1 : batch.numel();
  const auto left = gemm_ready(broadcast_view(a, matrices(m, k)).reshape({count, folded_batch * m, k}));
  const auto right = gemm_ready(b.rank() == 2 ? b : broadcast_view(b, matrices(k, n)).reshape({count, k, n}));
  const Index rows = folded_batch * m;
  if (n == 1 && rows > 1) {  // As one row, for which the CPU has a kernel: cᵀ = bᵀ·aᵀ
    const auto vectors = dense(right);
    const Matrix<const T> row{vectors.data(), larger(k, 1), 1, count > 1 ? k : 0};
    D::gemm(Gemm<T, T>{1, rows, k, row, as_matrix(left).transposed(), {c.mutable_data(), rows, 1, rows}, count});
  } else {
    D::gemm(Gemm<T, T>{rows, n, k, as_matrix(left), as_matrix(right), {c.mutable_data(), n, 1, m * n}, count});
  }
  return c;
}

}  // namespace detail

/// The matrix product over the last two axes; the others broadcast. A vector is a row on the left and a column on
/// the right, and that axis is dropped from the result.
template <Floating T, Device D>
Tensor<T, D> matmul(const Tensor<T, D>& a, const Tensor<T, D>& b) {  // NOLINT(misc-no-recursion): at most twice
  require(a.rank() >= 1 && b.rank() >= 1 && a.size(-1) == b.size(b.rank() == 1 ? 0 : -2), "matmul",
          "inner sizes must match; got {} and {}", a.shape(), b.shape());
  if (b.rank() == 1) return matmul(a, b.unsqueeze(1)).squeeze(-1);
  if (a.rank() == 1) return matmul(a.unsqueeze(0), b).squeeze(-2);

  return record("matmul", detail::batched_matmul(a, b), inputs(a, b),
                differentiable([a = Saved(a), b = Saved(b)](const auto& dc, auto da, auto db) {
                  using detail::sum_to;
                  if (da) da += sum_to(matmul(dc, b->transpose()), da.shape());
                  if (db && b->rank() == 2) {
                    db += matmul(a->flatten(0, -2).transpose(),
                                 dc.flatten(0, -2));  // The product sums over the batch.
                  } else if (db) {
                    db += sum_to(matmul(a->transpose(), dc), db.shape());
                  }
                }));
}

}  // namespace gradus
