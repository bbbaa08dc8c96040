#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("reductions over one axis, several and all") {
  const auto x = tensor({2, 3}, {1, 5, 3, 4, 2, 9});
  CHECK_VALUES(sum(x), 24);
  CHECK_VALUES(sum(x, 0), 5, 7, 12);
  CHECK_VALUES(sum(arange<float>(8).reshape({2, 2, 2}), {0, 2}), 10, 18);
  CHECK_VALUES(mean(x, -1), 3, 5);
  CHECK(mean(x, -1, true).shape() == Shape{2, 1});
  CHECK_VALUES(var(x, 1), 4, 13);
  CHECK_VALUES(stddev(x, 0, {.correction = 0}), 1.5, 1.5, 3);
  CHECK_VALUES(norm(tensor({3, -4})), 5);
  CHECK_VALUES(cumsum(x, 1), 1, 6, 9, 4, 6, 15);
  CHECK_VALUES(max(x, 0), 4, 5, 9);
  CHECK_VALUES(min(x), 1);
  CHECK_VALUES(argmax(x), 5);
  CHECK_VALUES(argmin(x, 1), 0, 1);
  CHECK_VALUES(any(x > 4, 0), 0, 1, 1);
  CHECK_VALUES(all(x > 1, 1), 0, 1);
  CHECK_FAILS(sum(x, {1, -1}), "[sum] an axis may appear only once");
}

TEST_CASE("vector_norm takes p where norm takes the axes") {
  const auto x = tensor({2, 2}, {3, -4, 0, 12});
  CHECK_VALUES(norm(x, {1}), 5, 12);
  CHECK_VALUES(vector_norm(x), 13);
  CHECK_VALUES(vector_norm(x, 1), 19);
  CHECK_VALUES(vector_norm(x, 0), 3);
  CHECK_VALUES(vector_norm(x, kInf, 1), 4, 12);
  CHECK_VALUES(vector_norm(x, -kInf, 1), 3, 0);
  CHECK_CLOSE(vector_norm(x, -1, 1), (Values{12.0 / 7, 0}), 1e-6);
  CHECK_CLOSE(vector_norm(x, 0.5, 0), (Values{3, std::pow(2 + std::sqrt(12), 2)}), 1e-6);
  CHECK_VALUES(vector_norm(zeros({0}), 3), 0);
  CHECK_FAILS(vector_norm(zeros({0}), kInf), "[vector_norm] a negative or infinite p needs at least one element");
  CHECK_FAILS(vector_norm(x, kNan), "p must be a number");
  CHECK_FAILS(vector_norm(x.clone().requires_grad(), 0).backward(), "has no gradient");
}

TEST_CASE("ranking puts NaN first and breaks ties by position") {
  const auto x = tensor({2, 7, kNan, 7, -1});
  CHECK_VALUES(topk(x, 3).indices, 2, 1, 3);
  CHECK_VALUES(topk(x, 2, 0, false).values, -1, 2);
  CHECK_VALUES(sort(x).indices, 4, 0, 1, 3, 2);
  CHECK_VALUES(min(x), kNan);
  CHECK_FAILS(topk(x, 6), "[topk]");
}

TEST_CASE("tied maxima share the gradient") {
  const auto x = tensor({7, 1, 7}).requires_grad();
  max(x).backward();
  CHECK_VALUES(x.grad(), 0.5, 0, 0.5);
}

TEST_CASE("softmax and its relatives do not overflow") {
  const auto x = tensor({2, 2}, {0, std::log(3), 1e8, 1e8});
  CHECK_CLOSE(softmax(x), (Values{0.25, 0.75, 0.5, 0.5}), 1e-6);
  CHECK_CLOSE(log_softmax(x), (Values{std::log(0.25), std::log(0.75), std::log(0.5), std::log(0.5)}), 1e-6);
  CHECK_VALUES(softmax(x, 0), 0, 0, 1, 1);
  CHECK_CLOSE(logsumexp(x[0]), std::log(4), 1e-6);
  CHECK_VALUES(logsumexp(tensor({2, 2}, {-kInf, -kInf, kInf, 0}), 1), -kInf, kInf);
}

TEST_CASE("a constant row has finite gradients") {
  for (const double level : {0.0, 3.0}) {
    const auto x = full({2, 7}, level).requires_grad();
    const auto rows = layer_norm(x) + rms_norm(x);
    (sum(stddev(x, 1)) + norm(x) + sum(mean_and_deviation(x)) + sum(rows * arange<float>(7))).backward();
    CHECK(all(isfinite(x.grad())).item());
  }
}

TEST_CASE_TEMPLATE("an axis of 50257 elements, first or last", T, float, bf16) {
  constexpr Index kSize = 50257;
  for (const Index axis : {0, 1}) {
    const auto x = ones<T>(Shape{2, 2}.with(axis, kSize));
    x.select(axis, -1).fill_(8);
    const auto twice = [](double value) { return Values{value, value}; };
    const double total = (kSize - 1) * std::exp(1) + std::exp(8);
    CHECK_CLOSE(sum(x, axis), twice(kSize + 7), kTolerance<T>);
    CHECK_CLOSE(cumsum(x, axis).select(axis, -1), twice(kSize + 7), kTolerance<T>);
    CHECK_CLOSE(softmax(x, axis).select(axis, -1), twice(std::exp(8) / total), kTolerance<T>);
    CHECK_SAME(argmax(x, axis), twice(kSize - 1));
    const auto rows = axis == 0 ? x.transpose() : x;
    CHECK_CLOSE(cross_entropy(rows, tensor<Index>({kSize - 1, kSize - 1})), std::log(total) - 8, kTolerance<float>);
    CHECK_CLOSE(rms_norm(rows).select(1, 0), twice(1 / std::sqrt((kSize + 63.0) / kSize + 1e-5)), kTolerance<T>);
    CHECK_CLOSE(matmul(rows, rows.transpose())[0], twice(kSize + 63), kTolerance<T>);
  }
}

}  // namespace
}  // namespace gradus::testing
