#include "support/testing.hpp"

namespace gradus::testing {
namespace {

struct ProductForm {
  Index m, n, k;
  bool transposes_a = false, transposes_b = false;
  int epilogue = 0;  // 0: none, 1: add to c, 2: scale, bias and a separate addend
};

/// The operands are small whole numbers, so every sum is exact and only the final rounding remains.
template <Floating In, Floating Out>
void check_product(const ProductForm& form, void (*multiply)(const detail::Gemm<In, Out>&)) {
  const auto [m, n, k, transposes_a, transposes_b, epilogue] = form;
  INFO(fmt::format("{}x{}x{}, transposed {} {}, epilogue {}", m, n, k, transposes_a, transposes_b, epilogue));
  Rng rng{static_cast<std::uint64_t>(m * n + k)};
  const Index batch = m * n * k < 5000 ? 2 : 1, gap = epilogue;
  const auto numbers = [&](Index rows, Index columns) { return randint(-4, 5, {batch, rows, columns + gap}, rng); };
  const auto operand = [&](Index rows, Index columns, bool transposed) {
    const auto whole = cast<In>(transposed ? numbers(columns, rows) : numbers(rows, columns));
    const auto part = whole.slice(2, gap, whole.size(2));
    return transposed ? part.transpose() : part;
  };
  const auto a = operand(m, k, transposes_a), b = operand(k, n, transposes_b);
  const auto c = cast<Out>(numbers(m, n)), addend = epilogue == 2 ? cast<Out>(numbers(m, n)) : c;
  const auto bias = cast<Wide<In>>(randint(-4, 5, {n}, rng));

  const Values left = values(a), right = values(b), added = values(addend), shifts = values(bias);
  Values expected = values(c);  // The gaps between rows must stay as they are.
  for (Index row = 0; row < batch * m; ++row) {
    for (Index column = 0; column < n; ++column) {
      const double *x = left.data() + row * k, *y = right.data() + row / m * k * n;
      double sum = 0;
      for (Index i = 0; i < k; ++i) sum += x[i] * y[i * n + column];
      const Index cell = row * (n + gap) + column;
      if (epilogue == 1) sum += added[cell];
      if (epilogue == 2) sum = 0.5 * sum - 2 * added[cell] + shifts[column];
      expected[cell] = static_cast<Wide<Out>>(static_cast<Out>(sum));
    }
  }

  // Whatever this leaves in the working memory must not reach a sum.
  matmul(full<In>({40, 64}, kNan), full<In>({64, 70}, kNan));
  multiply(detail::Gemm<In, Out>{.m = m,
                                 .n = n,
                                 .k = k,
                                 .a = detail::as_matrix(a),
                                 .b = detail::as_matrix(b),
                                 .c = {c.mutable_data(), n + gap, 1, m * (n + gap)},
                                 .batch = batch,
                                 .alpha = epilogue == 2 ? 0.5F : 1.0F,
                                 .beta = epilogue == 2 ? -2.0F : 1.0F,
                                 .addend = epilogue == 0 ? nullptr : addend.data(),
                                 .bias = epilogue == 2 ? bias.data() : nullptr});
  CHECK_SAME(c, expected);
}

template <Floating In, Floating Out>
void check_products(void (*multiply)(const detail::Gemm<In, Out>&) = Cpu::gemm<In, Out>) {
  // Around the edges of a register tile, a panel, a band, a slice of the depth and a block.
  const std::vector<ProductForm> sizes{{1, 1, 1},    {0, 3, 2},     {3, 0, 2},    {5, 16, 0},    {2, 3, 0},
                                       {1, 37, 65},  {3, 33, 16},   {7, 1, 9},    {9, 7, 1},     {8, 16, 32},
                                       {13, 65, 7},  {49, 48, 34},  {5, 17, 513}, {7, 32, 1100}, {4, 273, 18},
                                       {1543, 3, 5}, {67, 130, 33}, {33, 66, 530}};
  for (ProductForm form : sizes) {
    for (int variant = 0; variant < 12; ++variant) {
      form.transposes_a = (variant & 1) != 0;
      form.transposes_b = (variant & 2) != 0;
      form.epilogue = variant / 4;
      check_product<In, Out>(form, multiply);
    }
  }
}

TEST_CASE("products in float equal a naive loop") { check_products<float, float>(); }
TEST_CASE("products in double equal a naive loop") { check_products<double, double>(); }
TEST_CASE("products in bf16 equal a naive loop") { check_products<bf16, bf16>(); }
TEST_CASE("products of bf16 into float equal a naive loop") { check_products<bf16, float>(); }
TEST_CASE("so do those in bf16 without a matrix unit") {
  check_products<bf16, bf16>([](const detail::Gemm<bf16, bf16>& p) {
    if (p.m * p.n > 0) cpu::detail::packed_gemm<cpu::detail::VectorBlocks>(p);
  });
}

TEST_CASE_TEMPLATE("a product has the same bits on any number of threads", T, float, bf16, double) {
  Rng rng{1};
  const auto a = randn<T>({101, 601}, rng), b = randn<T>({601, 299}, rng);
  const auto product_on = [&](int count) {
    const ThreadCount threads(count);
    return matmul(a, b);
  };
  CHECK_SAME(product_on(2), product_on(1));
  CHECK_SAME(product_on(5), product_on(1));
}

TEST_CASE_TEMPLATE("a deep product with a transposed left side adds to its target, on any threads", T, float,
                   bf16) {
  Rng rng{3};
  const auto dy = randint(-3, 4, {1031, 70}, rng), x = randint(-3, 4, {1031, 33}, rng);
  const auto expected = sum(dy.unsqueeze(2) * x.unsqueeze(1), 0) + 5;  // Small integers add exactly in any order.
  const auto left = cast<T>(dy), right = cast<T>(x);
  for (const int threads : {1, 2, 7}) {
    const ThreadCount count(threads);
    const auto c = full({70, 33}, 5);
    detail::multiply_into<Cpu>(Destination<float>{c.mutable_data(), true}, 70, 33, 1031,
                               detail::as_matrix(left).transposed(), detail::as_matrix(right));
    CHECK_SAME(c, expected);
  }
}

}  // namespace
}  // namespace gradus::testing
