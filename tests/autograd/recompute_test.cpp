#include "support/testing.hpp"

namespace gradus::testing {
namespace {

using Input = const Tensor<float>&;

TEST_CASE("a recomputed function may capture any tensor") {
  const auto w = tensor({1}).requires_grad();
  const auto s = w * 2;
  SUBCASE("its own input") {
    recompute([&](Input x) { return x * s; }, s).backward();
    CHECK_VALUES(w.grad(), 8);
  }
  SUBCASE("one that the loss uses too, with a hook that must see the whole gradient") {
    s.register_hook([](Input gradient) { return gradient * gradient; });
    (recompute([&](Input x) { return x * s; }, tensor({3})) + s).backward();
    CHECK_VALUES(w.grad(), 4 * 4 * 2);
  }
  SUBCASE("from within another, over two passes") {
    const auto y = recompute([&](Input x) { return recompute([&](Input z) { return z * x * s; }, x); }, s);
    y.backward({.retain_graph = true});
    y.backward();
    CHECK_VALUES(w.grad(), 2 * 24);
  }
  SUBCASE("and give it a hook, which runs once") {
    const auto function = [&](Input x) {
      s.register_hook([](Input gradient) { return gradient * 10; });
      return x * s;
    };
    recompute(function, tensor({3})).backward();
    CHECK_VALUES(w.grad(), 60);
  }
}

TEST_CASE("a recomputed function draws the same numbers again, with nothing listed") {
  const auto outcome = [](bool recomputes) {
    Rng rng{1};
    const DeviceRng<> device_rng(Rng{2});
    const nn::Dropout<float> layer(0.5, Rng{3});
    const auto maybe_recompute = [=](auto function, Input x) {
      return recomputes ? recompute(function, x) : function(x);
    };
    const auto inner = [&](Input x) { return dropout(dropout(x, 0.2, rng), 0.2, device_rng); };
    const auto outer = [&](Input x) {
      Rng own{4}, child = rng.split();
      const auto noise = randn({64}, rng) + rand({64}, own) * rand({64}, own) + rand({64}, child) + rng.uniform();
      return layer(maybe_recompute(inner, inner(x))) * noise;
    };
    const auto x = ones({64}).requires_grad();
    const auto y = maybe_recompute(outer, x) + maybe_recompute(outer, x);
    y.backward(ones({64}), {.retain_graph = true});
    y.backward(ones({64}));
    return cat({y.detach(), x.grad(), outer(ones({64}))});
  };
  CHECK_CLOSE(outcome(true), outcome(false), kTolerance<float>);
}

TEST_CASE("a listed counter is wound back and forward again") {
  const auto counter = full<Index>({}, 2);
  const auto x = ones({1}).requires_grad();
  const auto function = [&](Input input) {
    counter += 1;
    return input * cast<float>(counter);
  };
  recompute(function, recompute(function, x, {counter}), {counter}).backward();
  CHECK_VALUES(x.grad(), 3 * 4);
  CHECK_VALUES(counter, 4);
}

TEST_CASE("a recomputed function that would not repeat itself is an error") {
  auto w = tensor({2}).requires_grad();
  auto factor = tensor({3});
  const auto x = zeros({1}).requires_grad();  // The result is 0 whatever it is multiplied by.
  const auto product = [&](Input input) { return input * w * factor; };
  SUBCASE("a weight changed") {
    const auto y = recompute(product, x);
    w.detach().fill_(5);
    CHECK_FAILS(y.backward(), "[recompute] a tensor of shape [1] that the function uses was changed in place");
  }
  SUBCASE("a captured variable points elsewhere") {
    const auto y = recompute(product, x);
    factor = tensor({4});
    CHECK_FAILS(y.backward(), "[recompute] the function must use the same tensors");
  }
  SUBCASE("a captured variable has left the graph") {
    const auto y = recompute(product, x);
    w = w.detach();
    CHECK_FAILS(y.backward(), "[recompute] the function must use the same tensors");
  }
  SUBCASE("it keeps a running sum") {
    const auto y = recompute([&](Input input) { return factor += 1, input * 2; }, x);
    CHECK_FAILS(y.backward(), "was changed in place, by the function");
    CHECK_VALUES(factor, 4);
  }
  SUBCASE("it would undo a later write") {
    const auto y = recompute([&](Input input) { return factor.fill_(0), input * 2; }, x);
    factor.fill_(7);
    CHECK_FAILS(y.backward(), "was changed in place");
  }
  SUBCASE("it counts its calls") {
    int calls = 0;
    CHECK_FAILS(recompute([&](Input input) { return input * ++calls; }, w).backward(), "so it has state");
  }
  SUBCASE("its module changed mode") {
    const nn::Dropout<float> layer(0.5, Rng{1});
    const auto y = sum(recompute(layer, ones({3000}).requires_grad()));
    layer.eval();
    CHECK_FAILS(y.backward(), "another mode");
    CHECK_VALUES(layer.rng.counter(), 3000);
  }
  CHECK_FALSE(x.has_grad());
  CHECK(is_grad_enabled());
}

TEST_CASE("a weight may be frozen, and a cache filled, between a function's two runs") {
  const auto w = tensor({2}).requires_grad(), x = tensor({3}).requires_grad();
  Tensor<float> table;
  const auto function = [&](Input input) {
    if (!table.defined()) table = tensor({5});
    return input * w * table;
  };
  const auto y = recompute(function, x);
  w.requires_grad(false);
  y.backward();
  CHECK_VALUES(x.grad(), 10);
}

}  // namespace
}  // namespace gradus::testing
