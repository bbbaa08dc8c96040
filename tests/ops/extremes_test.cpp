// Results that mathematics fixes at the ends of the range. tests/awkward_numbers tries every op against PyTorch.

#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE_TEMPLATE("a flat part keeps its gradient 0 under an infinite one", T, float, bf16, double) {
  using Flat = Tensor<T> (*)(const Tensor<T>&);
  const std::vector<Flat> ramps{
      relu,
      [](const Tensor<T>& x) { return sqrt(relu2(x)); },
      [](const Tensor<T>& x) { return clamp(x, 0, 9); },
      [](const Tensor<T>& x) { return maximum(x, 0); },
      [](const Tensor<T>& x) { return -minimum(zeros_like(x), -x); },
      [](const Tensor<T>& x) {
        return max(stack({x, zeros_like(x)}), 0);
      },
      [](const Tensor<T>& x) {
        return gated<Relu>(cat({x, ones_like(x)}));
      },
  };
  for (const Flat ramp : ramps) {
    const auto x = tensor<T>({-1, 4}).requires_grad();
    sum(sqrt(ramp(x))).backward();
    CHECK_VALUES(x.grad(), 0, 0.25);
  }
}

TEST_CASE_TEMPLATE("attention keeps a row's sum beside a huge bias", T, float, bf16, double) {
  for (const double bias : {-1e9, 1e9, -1e30, -1e3}) {
    const auto v = zeros<T>({1, 1, 4, 1}).requires_grad();
    sum(attention(zeros<T>({1, 1, 2, 1}), zeros_like(v), v, {.bias = tensor<T>({2, 1}, {bias, 0})})).backward();
    CHECK_CLOSE(v.grad(), Values(4, 0.5), kTolerance<T>);
  }
}

TEST_CASE("one query's weights sum to 1 in backward, however large its scores") {
  for (const double size : {1e2, 1e9, 1e30}) {
    Rng rng{1};
    const auto v = zeros({1, 3, 5, 19}).requires_grad();
    sum(attention(randn({1, 3, 1, 19}, rng) * size, randn(v.shape(), rng), v)).backward();
    CHECK_CLOSE(sum(v.grad(), 2), Values(57, 1), 1e-4);
  }
}

TEST_CASE_TEMPLATE("norms hold where squares overflow or underflow", T, float, double) {
  constexpr int kEnd = std::numeric_limits<T>::max_exponent - 4;
  for (const int exponent : {-kEnd, -kEnd / 2 - 8, 0, kEnd / 2 + 2, kEnd}) {
    CAPTURE(exponent);
    const double unit = std::ldexp(1, exponent);
    const auto x = tensor<T>({3 * unit, -4 * unit}).requires_grad();
    norm(x).backward();
    CHECK_VALUES(norm(x), 5 * unit);
    CHECK_CLOSE(x.grad(), (Values{0.6, -0.8}), kTolerance<T>);
    CHECK_CLOSE(vector_norm(x, 3), std::cbrt(91) * unit, kTolerance<T>);
    CHECK_VALUES(stddev(x, 0, {.correction = 0}), 3.5 * unit);
    CHECK_CLOSE(mean_and_deviation(x, 0), (Values{-0.5 * unit, 3.5 * unit}), kTolerance<T>);
    CHECK_CLOSE(layer_norm(x, {}, {}, 0), (Values{1, -1}), kTolerance<T>);
    CHECK_CLOSE(rms_norm(x, {}, 0), (Values{3 / std::sqrt(12.5), -4 / std::sqrt(12.5)}), kTolerance<T>);
  }
}

TEST_CASE("a constant row has no spread, however far from zero") {
  for (const double level : {1e3 + 0.1, 1e6 + 0.1, 1e20, 3e38}) {
    for (const Index width : {3, 7, 19, 1000}) {
      const auto x = full({width}, level);
      CHECK_VALUES(stddev(x), 0);
      CHECK_SAME(layer_norm(x), zeros({width}));
    }
  }
}

}  // namespace
}  // namespace gradus::testing
