#include "support/testing.hpp"

namespace gradus::testing {
namespace {

void check_formula(const char* name, Tensor<float> (*op)(const Tensor<float>&), double (*formula)(double)) {
  INFO(std::string(name));
  for (const double x : {-3.5, -1.0, -0.25, 0.0, 0.5, 1.0, 2.5}) CHECK_CLOSE(op(full({}, x)), formula(x), 1e-6);
}

#define CHECK_FORMULA(op, formula) \
  check_formula(                   \
      #op, [](const Tensor<float>& x) { return op; }, [](double x) -> double { return formula; })

TEST_CASE("unary functions equal their formulas") {
  CHECK_FORMULA(abs(x), std::abs(x));
  CHECK_FORMULA(sign(x), (x > 0) - (x < 0));
  CHECK_FORMULA(square(x), x * x);
  CHECK_FORMULA(sqrt(x), std::sqrt(x));
  CHECK_FORMULA(rsqrt(x), 1 / std::sqrt(x));
  CHECK_FORMULA(reciprocal(x), 1 / x);
  CHECK_FORMULA(exp(x), std::exp(x));
  CHECK_FORMULA(expm1(x), std::expm1(x));
  CHECK_FORMULA(log(x), std::log(x));
  CHECK_FORMULA(log1p(x), std::log1p(x));
  CHECK_FORMULA(sin(x), std::sin(x));
  CHECK_FORMULA(cos(x), std::cos(x));
  CHECK_FORMULA(tan(x), std::tan(x));
  CHECK_FORMULA(tanh(x), std::tanh(x));
  CHECK_FORMULA(erf(x), std::erf(x));
  CHECK_FORMULA(floor(x), std::floor(x));
  CHECK_FORMULA(ceil(x), std::ceil(x));
  CHECK_FORMULA(round(x), std::nearbyint(x));
}

TEST_CASE("activations equal their formulas") {
  CHECK_FORMULA(relu(x), std::max(x, 0.0));
  CHECK_FORMULA(relu2(x), x > 0 ? x * x : 0);
  CHECK_FORMULA(leaky_relu(x, 0.2), x > 0 ? x : 0.2 * x);
  CHECK_FORMULA(elu(x, 0.7), x > 0 ? x : 0.7 * std::expm1(x));
  CHECK_FORMULA(sigmoid(x), 1 / (1 + std::exp(-x)));
  CHECK_FORMULA(softplus(x), std::log(1 + std::exp(x)));
  CHECK_FORMULA(silu(x), x / (1 + std::exp(-x)));
  CHECK_FORMULA(gelu(x), x / 2 * std::erfc(-x / std::numbers::sqrt2));
  CHECK_FORMULA(gelu_tanh(x),
                x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))));
}

TEST_CASE("activations and their gradients stay finite far from zero") {
  using Activation = Tensor<float> (*)(const Tensor<float>&);
  for (const Activation ramp : std::vector<Activation>{softplus, silu, gelu, gelu_tanh}) {
    const auto x = tensor({-1e30, -1e4, 1e4, 1e30}).requires_grad();
    const auto y = ramp(x);
    sum(y).backward();
    CHECK_SAME(y, relu(x));
    CHECK_VALUES(x.grad(), 0, 0, 1, 1);
  }
}

TEST_CASE("arithmetic with a number on either side") {
  CHECK_FORMULA(-x + 2, 2 - x);
  CHECK_FORMULA(3 * (x - 2), 3 * x - 6);
  CHECK_FORMULA((2 - x) / 4, (2 - x) / 4);
  CHECK_FORMULA(3 / x, 3 / x);
  CHECK_FORMULA(pow(x, 3), x * x * x);
  CHECK_FORMULA(pow(2, x), std::exp2(x));
  CHECK_FORMULA(maximum(x, 0.5), std::max(x, 0.5));
  CHECK_FORMULA(minimum(0.5, x), std::min(x, 0.5));
  CHECK_FORMULA(clamp(x, -1, 0.75), std::clamp(x, -1.0, 0.75));
}

TEST_CASE("arithmetic and comparisons broadcast") {
  const auto a = tensor({2, 1}, {2, 4}), b = tensor({1, 2, 4});
  CHECK_VALUES(a + b, 3, 4, 6, 5, 6, 8);
  CHECK_VALUES(a - b, 1, 0, -2, 3, 2, 0);
  CHECK_VALUES(a * b, 2, 4, 8, 4, 8, 16);
  CHECK_VALUES(a / b, 2, 1, 0.5, 4, 2, 1);
  CHECK_VALUES(pow(a, b), 2, 4, 16, 4, 16, 256);
  CHECK_VALUES(a < b, 0, 0, 1, 0, 0, 0);
  CHECK_VALUES(a >= b, 1, 1, 0, 1, 1, 1);
  CHECK_VALUES((a == b) | (b > 3), 0, 1, 1, 0, 0, 1);
  CHECK_VALUES((a != b) & !(b <= 1), 0, 0, 1, 0, 1, 0);
  CHECK_VALUES(where(a > b, a, -b), 2, -2, -4, 4, 4, -4);
  CHECK_VALUES(masked_fill(b, b > 1, 9), 1, 9, 9);
  CHECK_FAILS(b + zeros({2}), "[add] sizes must match or be 1, counting from the last axis; got [3] and [2]");
}

TEST_CASE("a mask multiplies as 0 and 1") {
  const auto x = tensor({2, -3}).requires_grad();
  const auto y = x * (x > 0) + (x < 0) * x * 10;
  sum(y).backward();
  CHECK_VALUES(y, 2, -30);
  CHECK_VALUES(x.grad(), 1, 10);
  auto ids = tensor<Index>({4, 5});
  ids *= ids > 4;
  CHECK_VALUES(ids, 0, 5);
  CHECK_VALUES(tensor({kInf}) * (tensor({0}) > 0), kNan);  // As in PyTorch; `where` gives 0.
}

TEST_CASE("NaN spreads, and can be found") {
  const auto x = tensor({kNan, kInf, 1});
  CHECK_VALUES(isnan(x), 1, 0, 0);
  CHECK_VALUES(isfinite(x), 0, 0, 1);
  CHECK_VALUES(relu(x), kNan, kInf, 1);
  CHECK_VALUES(maximum(2, x), kNan, kInf, 2);
  CHECK_VALUES(clamp(x, 2, 3), kNan, 3, 2);
}

TEST_CASE("elementwise losses equal their formulas") {
  CHECK_VALUES(mse_loss(tensor({1, 2}), tensor({0, 5})), 5);
  CHECK_VALUES(mse_loss(tensor({1, 2}), tensor({0, 5}), Reduce::kSum), 10);
  CHECK_CLOSE(binary_cross_entropy(tensor({0.25, 0.5}), tensor({1, 0})), std::log(8) / 2, 1e-6);
  CHECK_VALUES(binary_cross_entropy(tensor({0, 1}), tensor({1, 1}), Reduce::kNone), 100, 0);
  CHECK_CLOSE(binary_cross_entropy_with_logits(tensor({std::log(3)}), tensor({0})), std::log(4), 1e-6);
  CHECK_VALUES(binary_cross_entropy_with_logits(tensor({-1000}), tensor({1})), 1000);
  CHECK_FAILS(mse_loss(zeros({3, 1}), zeros({3})), "must have one shape; got [3, 1] and [3]");
}

}  // namespace
}  // namespace gradus::testing
