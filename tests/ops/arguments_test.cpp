#include "gradus/all_ops.hpp"
#include "support/testing.hpp"

// The edges and the errors of the ops outside gradus.hpp. The random programs compare their values with PyTorch's.
namespace gradus::testing {
namespace {

TEST_CASE("einsum names the fault in an equation") {
  const auto a = ones({2, 3}), b = ones({4, 5});
  CHECK_FAILS(einsum("ij,jk", a, b), "the sizes of 'j' must match or be 1; got 3 and 4");
  CHECK_FAILS(einsum("ij,jk", a), "has 2 operands; got 1");
  CHECK_FAILS(einsum("ijk", a), "a letter for each axis");
  CHECK_FAILS(einsum("ij->k", a), "got 'k'");
  CHECK_FAILS(einsum("ij->ii", a), "must appear once");
  CHECK_FAILS(einsum("ii", a), "must have one size");
  CHECK_FAILS(einsum("i1", a), "holds letters");
  CHECK_VALUES(einsum(" i j -> ", a), 6);
  CHECK_VALUES(einsum("ij,jk", ones({1, 0}), ones({0, 2})), 0, 0);
}

TEST_CASE("indices are checked, and may count from the end where PyTorch's may") {
  const auto x = tensor({2, 3}, {1, 2, 3, 4, 5, 6});
  const auto rows = tensor<Index>({-1, 0}), columns = tensor<Index>({2, 1}, {0, -1});
  CHECK_VALUES(index(x, {rows, columns}), 4, 1, 6, 3);
  CHECK_VALUES(index_put(x, {tensor<Index>({0, 0})}, tensor({2, 1}, {7, 8})), 8, 8, 8, 4, 5, 6);
  CHECK(x[x > 9].shape() == Shape{0});
  CHECK(nonzero(x > 9).shape() == Shape{0, 2});
  CHECK_FAILS(x[tensor<Index>({-3})], "-3");
  CHECK_FAILS(x[ones<bool>({3})], "the shape of the first axes");
  CHECK_FAILS(scatter(x, 0, columns, 1), "[scatter]");
  CHECK_FAILS(one_hot(rows, 3), "[one_hot]");
  CHECK_FAILS(bincount(rows), "[bincount]");
  CHECK_FAILS(repeat_interleave(x, rows, 0), "a count must be");
  CHECK_FAILS(flip(x, {0, -2}), "only once");
  CHECK_FAILS(rows % 0, "divided by zero");
}

TEST_CASE("a product overflows only if its result does") {
  CHECK_VALUES(prod(arange<float>(64)), 0);
  CHECK_VALUES(prod(flip(arange<float>(64), 0)), 0);
  CHECK_VALUES(prod(tensor({0x1p100, 0x1p100, 0x1p-100, 0x1p-99})), 2);
  CHECK_VALUES(cumprod(arange<float>(64), 0)[63], 0);
}

TEST_CASE("a value that is overwritten gets no gradient") {
  const auto source = tensor({7, 8, 9}).requires_grad();
  const auto places = tensor<Index>({1, 1, 0});
  for (const auto& y : {scatter(zeros({2}), 0, places, source), index_put(zeros({2}), {places}, source)}) {
    CHECK_VALUES(y, 9, 8);
    CHECK_VALUES(grad(sum(y), source)[0], 0, 1, 1);
  }
}

TEST_CASE("products have exact gradients at zeros") {
  const auto x = tensor({2, 0, 3}).requires_grad();
  CHECK_VALUES(grad(prod(x), x)[0], 0, 6, 0);
  CHECK_VALUES(grad(sum(cumprod(x, 0)), x)[0], 1, 8, 0);
  CHECK_VALUES(prod(ones({0})), 1);
}

TEST_CASE("convolution and pooling check their sizes") {
  const auto x = ones({1, 4, 5});
  CHECK_FAILS(conv1d(x, ones({2, 3, 1})), "the weight must read one group");
  CHECK_FAILS(conv1d(x, ones({2, 4, 6})), "the kernel spans 6 positions");
  CHECK_FAILS(conv1d(x, ones({2, 4, 1}), {}, {.stride = 0}), "must be in [1, 2^28]");
  CHECK_FAILS(conv2d(x, ones({2, 4, 1})), "[conv2d]");
  CHECK_FAILS(max_pool1d(x, 2, {.padding = 2}), "at most half");
  CHECK(conv1d(ones({0, 4, 5}), ones({2, 4, 3})).shape() == Shape{0, 2, 3});
  CHECK_VALUES(max_pool1d(tensor({1, 5}, {1, 9, 3, 0, 2}), 2, {.stride = 1, .dilation = 2}), 3, 9, 3);

  const nn::Conv1d<float> layer(4, 6, 3, Rng{1}, {.padding = 1, .groups = 2});
  CHECK(layer.weight.shape() == Shape{6, 2, 3});
  CHECK(max(abs(layer.weight)).item() <= 1 / std::sqrt(6));
  CHECK(layer(x).shape() == Shape{1, 6, 5});
}

TEST_CASE_TEMPLATE("long lines sort stably, with NaN as the largest", T, float, double, std::int32_t) {
  Rng rng{1};
  Values list = values(randint(-9, 9, {200}, rng));
  if (Floating<T>) list[7] = list[90] = kNan, list[3] = -0.0, list[150] = -kInf;
  for (const bool descending : {false, true}) {
    Values order = values(arange(200));
    const auto key = [&](double i) { return (descending ? -1 : 1) * std::fmin(list[static_cast<Index>(i)], 99); };
    std::ranges::stable_sort(order, {}, key);
    CHECK_SAME(sort(tensor<T>(list), 0, descending).indices, order);
    for (const Index k : {1, 20, 40})
      CHECK_SAME(topk(tensor<T>(list), k, 0, descending).indices, Values(order.begin(), order.begin() + k));
  }
}

TEST_CASE_TEMPLATE("a copy of any permutation holds each element in its place", T, float, bf16, bool) {
  Rng rng{1};
  for (const Shape& shape : {Shape{37, 2, 70}, Shape{16, 150, 3}, Shape{32, 17, 18}}) {
    const auto x = cast<T>(randint(0, std::same_as<T, bool> ? 2 : 250, shape, rng));
    for (std::array order{0, 1, 2}; std::next_permutation(order.begin(), order.end());) {
      const auto view = x.permute({order[0], order[1], order[2]}).slice(0, 1, 99), copy = view.contiguous();
      Index wrong = 0;
      for (Index i = 0; i < copy.numel(); ++i) {
        const Index offset = i / view.size(2) / view.size(1) * view.strides()[0] +
                             i / view.size(2) % view.size(1) * view.strides()[1] +
                             i % view.size(2) * view.strides()[2];
        wrong += static_cast<float>(copy.data()[i]) != static_cast<float>(view.data()[offset]) ? 1 : 0;
      }
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("a view of a const Eigen matrix reads and cannot be written") {
  const Eigen::Matrix2f matrix{{1, 2}, {3, 4}};
  const auto x = from_eigen(matrix);
  CHECK_VALUES(x + 1, 2, 3, 4, 5);
  CHECK_FAILS(x[0].fill_(0), "const matrix");
}

}  // namespace
}  // namespace gradus::testing
