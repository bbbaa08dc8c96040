#include "support/testing.hpp"

namespace gradus::testing {
namespace {

void give_gradient(const Tensor<double>& weight, const Values& gradient) {
  weight.zero_grad();
  weight.backward(tensor<double>(weight.shape(), gradient));
}

TEST_CASE("AdamW follows its formula") {
  const auto w = tensor<double>({2}).requires_grad();
  optim::AdamW optimizer({w}, {.lr = 0.1, .beta1 = 0.8, .beta2 = 0.9, .eps = 0.01, .weight_decay = 0.3});
  double expected = 2, m = 0, v = 0, step = 0;
  for (const double g : {1.0, -3.0, 0.0, 0.25}) {
    give_gradient(w, {g});
    optimizer.step();
    ++step;
    m = 0.8 * m + 0.2 * g;
    v = 0.9 * v + 0.1 * g * g;
    expected = expected * (1 - 0.1 * 0.3) -
               0.1 * m / (1 - std::pow(0.8, step)) / (std::sqrt(v / (1 - std::pow(0.9, step))) + 0.01);
    CHECK_CLOSE(w, expected, kTolerance<double>);
  }
}

TEST_CASE("SGD follows its formula, with and without Nesterov") {
  for (const bool nesterov : {false, true}) {
    const auto w = tensor<double>({2}).requires_grad();
    optim::Sgd optimizer({w}, {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.3, .nesterov = nesterov});
    double expected = 2, m = 0;
    for (const double g : {1.0, -3.0, 0.25}) {
      give_gradient(w, {g});
      optimizer.step();
      const double decayed = g + 0.3 * expected;
      m = 0.9 * m + decayed;
      expected -= 0.1 * (nesterov ? decayed + 0.9 * m : m);
      CHECK_CLOSE(w, expected, kTolerance<double>);
    }
  }
}

TEST_CASE("Muon keeps the singular vectors, and sends the singular values through its polynomial") {
  const auto iterated = [](double s) {
    for (int round = 0; round < 5; ++round) s = 3.4445 * s - 4.7750 * std::pow(s, 3) + 2.0315 * std::pow(s, 5);
    return s;
  };
  const auto with_singular_values = [](double a, double b, bool tall) {
    const auto wide = tensor<double>({2, 3}, {0.6 * a, 0.8 * a, 0, 0, 0, -b});
    return tall ? wide.transpose() : wide;
  };
  for (const bool tall : {false, true}) {
    for (const bool match_adamw : {false, true}) {
      const auto gradient = with_singular_values(12, 5, tall), w = ones_like(gradient).requires_grad();
      optim::Muon optimizer({w}, {.lr = 0.1, .weight_decay = 0.5, .match_adamw = match_adamw});
      give_gradient(w, values(gradient));
      optimizer.step();
      const double gain = match_adamw ? 0.2 * std::sqrt(3) : std::sqrt(tall ? 1.5 : 1);
      CHECK_CLOSE(w, 0.95 - 0.1 * gain * with_singular_values(iterated(12.0 / 13), iterated(5.0 / 13), tall),
                  1e-10);
    }
  }
}

TEST_CASE("groups have their own rules and rates, under one schedule") {
  const auto a = zeros<double>({1}).requires_grad(), b = zeros<double>({1}).requires_grad(),
             idle = ones<double>({1}).requires_grad();
  optim::Optimizer<double> optimizer;
  const Index plain = optimizer.add_group({{"a", a}, {"tied", a}}, optim::SgdOptions{.lr = 1});
  optimizer.add_group({{"b", b}, {"idle", idle}}, optim::AdamWOptions{.lr = 8, .eps = 1e-20});
  optimizer.set_lr(plain, 2);
  optimizer.set_lr_factor(0.25);
  give_gradient(a, {3});
  give_gradient(b, {3});
  optimizer.step();
  CHECK_VALUES(a, -1.5);  // Once, though it is listed twice
  CHECK_CLOSE(b, -2, kTolerance<double>);
  CHECK_VALUES(idle, 1);
  CHECK_FAILS(optimizer.add_group({{"a", a}}, optim::SgdOptions{}), "only one group");
  CHECK_FAILS(optimizer.add_group({}, optim::SgdOptions{.lr = -1}), "not negative");
  CHECK_FAILS(optimizer.add_group({{"flat", zeros<double>({3})}}, optim::MuonOptions{}), "must be a matrix");
}

TEST_CASE("clipping scales all gradients together, and only down") {
  for (const bool in_place : {false, true}) {
    for (const double limit : {1.0, 10.0}) {
      const auto a = zeros<double>({1}).requires_grad(), b = zeros<double>({1}).requires_grad();
      optim::Sgd optimizer({a, b}, {.lr = 1});
      give_gradient(a, {3});
      give_gradient(b, {-4});
      CHECK_VALUES(
          in_place ? optim::clip_grad_norm(optim::as_parameters({a, b}), limit) : optimizer.clip_grad_norm(limit),
          5);
      optimizer.step();
      const double scale = std::min(1.0, limit / 5);
      CHECK_CLOSE(cat({a, b}), (Values{-3 * scale, 4 * scale}), 1e-6);
    }
  }
}

TEST_CASE("many parameters of any size all take their step") {
  nn::Parameters<double> parameters;
  for (Index i = 0; i < 70; ++i)
    parameters.push_back({std::to_string(i), zeros<double>({i % 7 * 700}).requires_grad()});
  optim::Sgd optimizer(parameters, {.lr = 1});
  for (const auto& entry : parameters) entry.value.backward(arange<double>(entry.value.numel()));
  optimizer.step();
  for (const auto& entry : parameters) CHECK_SAME(-entry.value, arange(entry.value.numel()));
}

}  // namespace
}  // namespace gradus::testing
