#include "support/testing.hpp"

namespace gradus::testing {
namespace {

/// Zeros with this gradient.
template <std::floating_point P>
Tensor<P> zeros_with_gradient(const Tensor<P>& gradient) {
  auto weights = zeros_like(gradient).requires_grad();
  weights.backward(gradient);
  return weights;
}

TEST_CASE_TEMPLATE("the clipping norm holds where squares overflow or underflow", P, float, double) {
  const double far = std::same_as<P, float> ? 1e19 : 1e154;
  for (const double unit : {far, far * 1e10, 1 / far / 1e10}) {
    const auto first = zeros_with_gradient(tensor<P>({3 * unit})),
               second = zeros_with_gradient(tensor<P>({4 * unit}));
    optim::Sgd optimizer({first, second}, {.lr = 1});
    CHECK_CLOSE(optimizer.clip_grad_norm(1), 5 * unit, kTolerance<P>);
    optimizer.step();
    CHECK(optimizer.last_step_applied());
    const double clipped = std::min(unit, 0.2);
    CHECK_CLOSE(cat({first, second}), (Values{-3 * clipped, -4 * clipped}), kTolerance<P>);
    CHECK_CLOSE(optim::clip_grad_norm(optim::as_parameters({first, second}), 1), 5 * unit, kTolerance<P>);
    CHECK_CLOSE(second.grad(), 4 * clipped, kTolerance<P>);
  }
}

TEST_CASE("AdamW moves by its learning rate under a steady gradient of any size") {
  const auto weights = zeros_with_gradient(tensor({1, -3e19, 1e30}));
  optim::AdamW optimizer({weights}, {.lr = 0.5, .weight_decay = 0});
  for (int step = 0; step < 4; ++step) optimizer.step();
  CHECK_CLOSE(weights, (Values{-2, 2, -2}), 1e-4);
}

TEST_CASE("Muon's step does not depend on the gradient's size") {
  const auto stepped = [](double size) {
    const auto weights = zeros_with_gradient(tensor({2, 3}, {1, -2, 3, 4, 0, 1}) * size);
    optim::Optimizer<float> optimizer;
    optimizer.add_group(optim::as_parameters({weights}), optim::MuonOptions{.lr = 1});
    optimizer.step();
    return values(weights);
  };
  CHECK(stepped(1) != Values(6, 0));
  for (const double size : {0x1p70, 0x1p120}) CHECK_SAME(stepped(size), stepped(1));
}

}  // namespace
}  // namespace gradus::testing
