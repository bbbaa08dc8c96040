#include "support/models.hpp"

namespace gradus::testing {
namespace {

using Double = Tensor<double>;

/// Of each element of y in its own element of x, in the graph.
Double derivative_of(const Double& y, const Double& x) { return grad(sum(y), x, {.create_graph = true})[0]; }

struct SoftSign {
  template <Real R>
  static R value(R x) {
    return x / (R(1) + abs(x));
  }
  template <Real R>
  static R derivative(R x) {
    return R(1) / ((R(1) + abs(x)) * (R(1) + abs(x)));
  }
};

struct CubeInDouble {
  static double value(double x) { return x * x * x; }
  static double derivative(double x) { return 3 * x * x; }
};

TEST_CASE("grad returns gradients, and leaves the stored ones") {
  const auto a = tensor<double>({2, 3}).requires_grad(), b = tensor<double>({5, 7}).requires_grad();
  sum(a).backward();
  const auto product = (a * b).retain_grad();
  const auto grads = grad({sum(product), sum(square(a))}, {a, b, product});
  CHECK_VALUES(grads[0], 9, 13);
  CHECK_VALUES(grads[1], 2, 3);
  CHECK_VALUES(grads[2], 1, 1);
  CHECK_FALSE(grads[0].needs_grad());
  CHECK_VALUES(a.grad(), 1, 1);
  CHECK_FALSE(b.has_grad());
  CHECK_FALSE(product.has_grad());
  CHECK_VALUES(grad(a * b, a, {.grad_outputs = {tensor<double>({1, -1})}})[0], 5, -7);
}

TEST_CASE("grad says what is wrong with its arguments") {
  const auto x = tensor<double>({2, 3}).requires_grad(), unused = tensor<double>({1}).requires_grad();
  const auto y = sum(x * x);
  CHECK_FAILS(grad(x * x, x), "must have one element");
  CHECK_FAILS(grad(y, x.detach()), "input 0 must need a gradient");
  CHECK_FAILS(grad(y, {x, unused}, {.retain_graph = true}), "no output depends on input 1");
  CHECK_FALSE(grad(y, {x, unused}, {.retain_graph = true, .allow_unused = true})[1].defined());
  CHECK_FAILS(grad(sum(grad(y, x)[0]), x), "without create_graph");
  CHECK_FAILS(grad(y, x), "an earlier backward freed");
}

TEST_CASE("derivatives of the first six orders") {
  const auto x = tensor<double>({-1.5, 0.25, 2}).requires_grad();
  Double y = exp(x) * sin(x);
  for (int order = 1; order <= 6; ++order) {
    y = derivative_of(y, x);
    CHECK_CLOSE(y, std::pow(2, order / 2.0) * exp(x) * sin(x + order * std::numbers::pi / 4), kTolerance<double>);
  }
}

TEST_CASE("a user's functor has higher derivatives with no more code") {
  const auto x = tensor<double>({-1, 3}).requires_grad();
  const auto second = derivative_of(derivative_of(unary<SoftSign>("softsign", x), x), x);
  CHECK_VALUES(second, 2.0 / 8, -2.0 / 64);
  CHECK_VALUES(derivative_of(second, x), 6.0 / 16, 6.0 / 256);
}

TEST_CASE("an op that cannot be differentiated again throws with its name") {
  const auto x = tensor<double>({-1, 3}).requires_grad();
  CHECK_FAILS(derivative_of(unary<CubeInDouble>("cube", x), x), "[cube] this op cannot be differentiated again");
  const auto backward = [x = Saved(x)](const auto& dy, auto dx) { dx += dy * *x * 2; };
  const auto squared = [&](auto function) { return record("squared", square(x.detach()), inputs(x), function); };
  CHECK_FAILS(derivative_of(squared(backward), x), "[squared]");
  CHECK_VALUES(grad(sum(squared(backward)), x)[0], -2, 6);
  CHECK_VALUES(derivative_of(derivative_of(squared(differentiable(backward)), x), x), 2, 2);
  CHECK_FALSE(x.has_grad());
}

TEST_CASE("vjp, jvp, hvp, jacobian and hessian") {
  const auto x = tensor<double>({2, 3}), v = tensor<double>({1, -1});
  const auto f = [](const Double& p) { return stack({p[0] * p[1], p[0] * p[0], p[1] + 1}); };
  const auto g = [](const Double& p) { return p[0] * p[0] * p[0] * p[1]; };
  CHECK_VALUES(jacobian(f, x), 3, 2, 4, 0, 0, 1);
  CHECK(jacobian(f, x).shape() == Shape{3, 2});
  CHECK_VALUES(jvp(f, x, v).value, 6, 4, 4);
  CHECK_VALUES(jvp(f, x, v).product, 1, 4, -1);
  CHECK_VALUES(vjp(f, x, tensor<double>({1, 0, 2})).product, 3, 4);
  CHECK_VALUES(hessian(g, x), 36, 12, 12, 0);
  CHECK_VALUES(hvp(g, x, v).product, 24, 12);
  CHECK_VALUES(hessian([](const Double& p) { return sum(p); }, x), 0, 0, 0, 0);
  CHECK_FAILS(hessian(f, x), "must return one element");
  CHECK_FAILS(vjp(f, x, v), "v must have the shape [3]");

  const auto point = x.clone().requires_grad();
  CHECK_VALUES(derivative_of(hessian(g, point, {.create_graph = true}), point), 42, 12);
  const NoGrad no_grad;
  const auto blocks =
      hessian([](const std::vector<Double>& p) { return sum(p[0] * square(p[1])); }, std::vector{x, v});
  CHECK_VALUES(blocks[0][1], 2, 0, 0, -2);
  CHECK_VALUES(blocks[1][1], 4, 0, 0, 6);
}

TEST_CASE("a GPT's Hessian times a vector matches differences of its gradient, with recompute too") {
  const auto ids = random_ids({2, 5}), targets = random_ids({2, 5}, 1);
  for (const auto& config : {tiny_gpt("swiglu"), tiny_gpt("gelu", "gpt2"), tiny_gpt("dsmfn:mask=random"),
                             tiny_gpt(kTop1Dsmfn), tiny_gpt(kTop2Dsmfn)}) {
    INFO(config.ffn);
    nn::Gpt<double> model(config, Rng{1});
    const auto loss = [&](const std::vector<Double>& weights) {
      return nn::with_weights(model, weights, [&] { return model.loss(ids, targets); });
    };
    const auto flat = [](std::vector<Double> list) {
      for (auto& part : list) part = part.flatten();
      return cat(list);
    };
    Rng rng{2};
    auto direction = nn::weights_of(model);
    for (auto& part : direction) part = randn<double>(part.shape(), rng);
    const auto gradient_at = [&](double distance) {
      auto weights = nn::weights_of(model);
      for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = weights[i] + distance * direction[i];
      return flat(vjp(loss, weights, ones<double>({})).product);
    };
    const auto expected = (gradient_at(1e-6) - gradient_at(-1e-6)) / 2e-6;
    CHECK_CLOSE(flat(hvp(loss, nn::weights_of(model), direction).product), expected, 1e-6);
    CHECK(take_gradients(model).empty());

    model.set_recompute(true);
    const auto weights = nn::weights_of(model);
    const auto gradient = flat(grad(model.loss(ids, targets), weights, {.create_graph = true}));
    CHECK_CLOSE(flat(grad(sum(gradient * flat(direction)), weights)), expected, 1e-6);

    // A block runs again during backward, when the model has its own weights back.
    auto halved = weights;
    for (auto& weight : halved) weight = weight * 0.5;
    CHECK_FAILS(loss(halved).backward(), "[recompute]");
  }
}

TEST_CASE("a hook in a recomputed function has a first derivative, and no second") {
  const auto x = tensor<double>({1, 2}).requires_grad();
  const auto hooked = [](const Double& input) {
    const auto h = input * 3;
    h.register_hook([](const Double& gradient) { return square(gradient); });
    return square(h);
  };
  CHECK_VALUES(grad(sum(recompute(hooked, x)), x)[0], 108, 432);  // 3·(6x)²
  CHECK_FAILS(grad(sum(recompute(hooked, x)), x, {.create_graph = true}), "no second derivative");
}

TEST_CASE("functional_call leaves the module as it was, even after an error") {
  Rng rng{1};
  const nn::Linear<double> layer(2, 1, rng);
  const auto x = tensor<double>({1, 2}, {2, 3}), before = layer(x);
  const std::vector weights{tensor<double>({1, 2}, {1, -1}).requires_grad(), tensor<double>({10})};
  const auto y = nn::functional_call(layer, weights, x);
  CHECK_VALUES(y, 9);
  y.backward();
  CHECK_VALUES(weights[0].grad(), 2, 3);
  CHECK_FAILS(nn::functional_call(layer, weights, tensor<double>({1})), "[linear]");
  CHECK_FAILS(nn::functional_call(layer, std::vector{x}, x), "has 2 parameters");
  CHECK_SAME(layer(x), before);
  CHECK_FALSE(layer.weight.has_grad());
}

}  // namespace
}  // namespace gradus::testing
