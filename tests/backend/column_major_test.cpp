#include "gradus/backend/cuda/column_major.hpp"

#include "support/testing.hpp"

namespace gradus::testing {
namespace {

/// op(x)[row, column], by BLAS's definition.
template <class T>
T* blas_element(const detail::BlasOperand<T>& x, Index row, Index column) {
  return x.data + (x.transposes ? column + row * x.leading : row + column * x.leading);
}

template <class T>
void check_is_transpose(const detail::BlasOperand<T>& operand, const detail::Matrix<T>& matrix, Index rows,
                        Index columns) {
  CHECK(operand.leading >= operand.rows);
  CHECK(operand.batch_stride == matrix.batch_stride);
  CHECK(Shape{operand.rows, operand.columns} == (operand.transposes ? Shape{rows, columns} : Shape{columns, rows}));
  for (Index i = 0; i < rows * columns; ++i) {
    CHECK(blas_element(operand, i % columns, i / columns) == matrix.at(i / columns, i % columns));
  }
}

TEST_CASE("BLAS is handed the transposes, in the other order, for every layout") {
  std::vector<float> memory(200);
  Rng rng{1};
  const auto layout = [&](Index rows, Index columns) -> detail::Matrix<const float> {
    const Index gap = rng.below(3);
    if (rng.below(2) == 0) return {memory.data(), rows == 1 ? gap : columns + gap, 1, rng.below(50)};
    return {memory.data() + 1, 1, columns == 1 ? gap : rows + gap, rng.below(50)};
  };
  for (int round = 0; round < 300; ++round) {
    const Index m = 1 + rng.below(4), n = 1 + rng.below(4), k = 1 + rng.below(4);
    const detail::Gemm<float, float> product{m, n, k, layout(m, k), layout(k, n), {memory.data(), n + rng.below(3)},
                                             3};
    const auto blas = detail::to_column_major(product);
    CHECK(Shape{blas.m, blas.n, blas.k, blas.batch} == Shape{n, m, k, 3});
    CHECK_FALSE(blas.c.transposes);
    check_is_transpose(blas.a, product.b, k, n);
    check_is_transpose(blas.b, product.a, m, k);
    check_is_transpose(blas.c, product.c, m, n);
  }
  CHECK_FAILS(detail::blas_int(Index{1} << 31), "below 2^31");
}

}  // namespace
}  // namespace gradus::testing
