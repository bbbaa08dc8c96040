#pragma once

// Matrix products in double, through Eigen.

#include "gradus/backend/cpu/eigen_core.hpp"
#include "gradus/backend/cpu/gemm/gemm.hpp"

namespace gradus::cpu::detail {
GRADUS_BEGIN_INTRINSICS

/// Products in double. Eigen multiplies tiles of a fixed size on one thread each, so the thread count cannot
/// change a sum.
template <std::floating_point A>
void eigen_gemm(const Gemm<A, A>& problem) {
  using Dense = Eigen::Matrix<A, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Stride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  constexpr Index kTile = 128, kSlice = 512;
  const auto view = [](Matrix<const A> matrix, Index rows, Index columns) {
    return Eigen::Map<const Dense, 0, Stride>(matrix.data, rows, columns,
                                              Stride(matrix.row_stride, matrix.column_stride));
  };
  const Index column_tiles = ceil_div(problem.n, kTile), row_tiles = ceil_div(problem.m, kTile);
  parallel_for(problem.batch * row_tiles * column_tiles, [&](Index task) {
    const Gemm<A, A> p = batch_element(problem, task / column_tiles / row_tiles);
    const Index row = task / column_tiles % row_tiles * kTile, rows = smaller(kTile, p.m - row);
    const Index column = task % column_tiles * kTile, columns = smaller(kTile, p.n - column);
    Dense sums = Dense::Zero(rows, columns);
    for (Index start = 0; start < p.k; start += kSlice) {
      // Copies give every layout one form, so Eigen compiles one product.
      const Dense a = view(p.a.from(row, start), rows, smaller(kSlice, p.k - start));
      const Dense b = view(p.b.from(start, column), a.cols(), columns);
      sums.noalias() += a * b;
    }
    finish_rows(p, sums.data(), columns, row, rows, column, columns);
  });
}

GRADUS_END_INTRINSICS
}  // namespace gradus::cpu::detail
