#include <sys/mman.h>

#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("copies of a tensor are one tensor, and a clone is another") {
  const auto x = tensor({2, 2}, {1, 2, 3, 4});
  const auto same = x, other = x.clone();  // NOLINT(performance-unnecessary-copy-initialization)
  x[0].fill_(9);
  CHECK(same.is(x));
  CHECK_VALUES(same, 9, 9, 3, 4);
  CHECK_VALUES(other, 1, 2, 3, 4);
  CHECK(x.at({-1, 0}) == 3);
}

TEST_CASE("views show the right elements of the same memory") {
  const auto x = arange<float>(12).reshape({2, 2, -1});
  CHECK_VALUES(x.permute({2, 0, 1}), 0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11);
  CHECK_VALUES(x[1].transpose().flatten(), 6, 9, 7, 10, 8, 11);
  CHECK_VALUES(x.flatten().slice(0, -7, 100, 3), 5, 8, 11);
  CHECK_VALUES(x.select(2, -1), 2, 5, 8, 11);
  CHECK(x.slice(2, 2, 1).shape() == Shape{2, 2, 0});
  CHECK(x.unsqueeze(-1).shape() == Shape{2, 2, 3, 1});
  CHECK(x.unsqueeze(1).squeeze(1).shape() == x.shape());
  CHECK(x.flatten(1).shape() == Shape{2, 6});
  CHECK(x.transpose().data() == x.data());
  CHECK(x.transpose().contiguous().is_contiguous());
}

TEST_CASE("a copy between overlapping views reads the old values") {
  const auto x = arange<float>(2000);
  x.slice(0, 1, 2000).copy_(x.slice(0, 0, 1999));
  CHECK_SAME(x.slice(0, 1, 2000), arange(1999));
  const auto matrix = tensor({2, 2}, {1, 2, 3, 4});
  CHECK_VALUES(matrix.copy_(matrix.transpose()), 1, 3, 2, 4);
}

TEST_CASE("spans and Eigen maps share the tensor's memory") {
  std::vector<float> memory{1, 2, 3, 4, 5, 6};
  const auto x = Tensor<float>::borrow({2, 3}, memory);
  x.mutable_span()[0] = 7;
  as_mutable_eigen(x.transpose())(2, 0) = 8;
  CHECK(memory == std::vector<float>{7, 2, 8, 4, 5, 6});
  CHECK(x.span().data() == memory.data());
  CHECK(as_eigen(x.select(1, 1))(1, 0) == 5);

  Eigen::MatrixXf by_columns(2, 3);
  by_columns << 1, 2, 3, 4, 5, 6;
  CHECK_VALUES(from_eigen(by_columns), 1, 2, 3, 4, 5, 6);
  from_eigen(by_columns.block(1, 1, 1, 2)).fill_(0);
  CHECK_VALUES(from_eigen(by_columns), 1, 2, 3, 4, 0, 0);
}

TEST_CASE("what is taken from a temporary tensor stays valid") {
  const auto a = tensor({2, 2}, {1, 2, 3, 4});
  const auto map = as_eigen(a + a);
  auto writable = as_mutable_eigen(a * 3);
  const auto span = (a * 4).span();
  const auto& shape = (a * 5).shape();
  const auto& filled = zeros({4}).fill_(6);
  const auto& copied = zeros({2, 2}).copy_(a);
  const std::vector others{zeros({4}), zeros({4}), zeros({4}), zeros({4})};  // They would take any freed memory.
  CHECK(map(1, 0) == 6);
  CHECK(writable(1, 0) == 9);
  CHECK(span[2] == 12);
  CHECK(shape == Shape{2, 2});
  CHECK_VALUES(filled, 6, 6, 6, 6);
  CHECK_SAME(copied, a);

  // They serve as Eigen's and the standard library's own types.
  const Eigen::Map<const detail::RowMajorMatrix<float>, 0, detail::AnyStride> plain = as_eigen(a[1]);
  const Eigen::MatrixXf product = as_eigen(a).transpose() * as_eigen(a[0]);
  CHECK(plain.sum() == 7);
  CHECK(product(1, 0) == 10);
  CHECK(*std::ranges::max_element(a[0].span()) == 2);
  writable = as_mutable_eigen(a);
  writable(0, 0) = 0;
  CHECK(writable(1, 1) == 4);
  CHECK(a.at({0, 0}) == 1);
}

TEST_CASE("misuse is an error that gives the op and the shapes") {
  const auto x = zeros({2, 3});
  CHECK_FAILS(Tensor<float>::from({2}, {1}), "[from] the values must fill the shape; got 1 for [2]");
  CHECK_FAILS(x.reshape({4, -1}), "[reshape] the element count must stay; got [2, 3] to [4, -1]");
  CHECK_FAILS(x.permute({0, 0}), "[permute] the order must name each axis once");
  CHECK_FAILS(x.transpose(0, 2), "[transpose] the axis must exist; got axis 2 of [2, 3]");
  CHECK_FAILS(x.slice(0, 0, 1, 0), "[slice] the step must be positive");
  CHECK_FAILS(x[2], "[select]");
  CHECK_FAILS(x.at({0, 3}), "got [0, 3] in [2, 3]");
  CHECK_FAILS(x.item(), "[item]");
  CHECK_FAILS(x.transpose().span(), "must be contiguous");
  CHECK_FAILS(x.copy_(zeros({4, 2, 3})), "[4, 2, 3] does not broadcast to [2, 3]");
  CHECK_FAILS(broadcast_to(x, {4, 2, 3}).fill_(1), "a broadcast view cannot be written");
  CHECK_FAILS(zeros<std::int32_t>({1}).fill_(Index{1} << 31), "[fill_] the value must fit in i32");
  CHECK_FAILS(zeros<Index>({1}).fill_(kNan), "[fill_] the value must fit in i64");
  CHECK_FAILS(Tensor<float>{}.shape(), "must be defined");
}

TEST_CASE("a tensor of more than 2^31 elements is indexed correctly") {
  // Only the pages that are touched take memory.
  constexpr Index kRows = (Index{1} << 26) + 3, kWidth = 64;
  constexpr std::size_t kCount = kRows * kWidth;
  void* const pages = mmap(nullptr, kCount * sizeof(bf16), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(pages != MAP_FAILED);
  const std::span memory(static_cast<bf16*>(pages), kCount);
  const auto x = Tensor<bf16>::borrow({kRows, kWidth}, memory);
  const auto far_apart = x.slice(0, 2, kRows, Index{1} << 25);  // The last starts beyond 2^32.
  far_apart.copy_(tensor({3, 1}, {1, 2, 3}));

  CHECK(x.numel() == Index{kCount});
  CHECK(float(memory.back()) == 3);
  CHECK(float(x.flatten().at({(Index{1} << 31) + 2 * kWidth})) == 2);
  CHECK_VALUES(sum(far_apart, 1), 64, 128, 192);
  CHECK_VALUES(matmul(far_apart, ones<bf16>({kWidth, 2})), 64, 64, 128, 128, 192, 192);
  CHECK_VALUES(embedding(tensor<Index>({kRows - 1, 0, 2}), x).select(1, 5), 3, 0, 1);
  CHECK_VALUES(gather(x.flatten(), 0, tensor<Index>({kCount - 1, 0})), 3, 0);
  munmap(pages, kCount * sizeof(bf16));
}

}  // namespace
}  // namespace gradus::testing
