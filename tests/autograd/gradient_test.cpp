#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("contributions add, within a pass and across passes") {
  const auto x = tensor({1, 2}).requires_grad();
  sum(x * x + x).backward();
  CHECK_VALUES(x.grad(), 3, 5);
  sum(x).backward();
  CHECK_VALUES(x.grad(), 4, 6);
  x.zero_grad();
  CHECK_FALSE(x.has_grad());
}

TEST_CASE("gradients share no memory with each other or with the caller's") {
  const auto a = zeros({2}).requires_grad(), b = zeros({2}).requires_grad(), seed = tensor({1, 2});
  (a + b).backward(seed);
  a.grad().fill_(0);
  CHECK_VALUES(b.grad(), 1, 2);
  b.grad().fill_(0);
  CHECK_VALUES(seed, 1, 2);
}

TEST_CASE("broadcast gradients are summed back to each input's shape") {
  const auto column = tensor({3, 1}, {1, 2, 3}).requires_grad(), row = tensor({1, 4}, {1, 2, 3, 4}).requires_grad();
  const auto scalar = full({}, 2).requires_grad();
  sum(column * row * scalar).backward();
  CHECK(column.grad().shape() == Shape{3, 1});
  CHECK_VALUES(column.grad(), 20, 20, 20);
  CHECK_VALUES(row.grad(), 12, 12, 12, 12);
  CHECK_VALUES(scalar.grad(), 60);
}

TEST_CASE("NoGrad and detach record nothing") {
  const auto x = tensor({3}).requires_grad();
  {
    const NoGrad no_grad;
    CHECK_FAILS((x * x).backward(), "made under NoGrad");
    const GradMode again(true);
    CHECK((x * x).needs_grad());
  }
  (x * x.detach()).backward();
  CHECK_VALUES(x.grad(), 3);
}

TEST_CASE("a retained gradient is kept, and a later pass does not send it on again") {
  const auto x = tensor({3}).requires_grad();
  const auto kept = (x * 2).retain_grad(), dropped = kept * kept, y = dropped + 1;
  y.backward({.retain_graph = true});
  CHECK_VALUES(kept.grad(), 12);
  CHECK_FAILS(dropped.grad(), "call retain_grad()");
  y.backward();
  CHECK_VALUES(kept.grad(), 24);
  CHECK_VALUES(x.grad(), 48);
}

TEST_CASE("a hook sees one pass's whole gradient, and may replace it") {
  const auto x = tensor({3}).requires_grad();
  Values seen;
  x.register_hook([&](const Tensor<float>& gradient) { seen.push_back(gradient.item()); });
  const Index doubling = x.register_hook([](const Tensor<float>& gradient) { return gradient * 2; });
  (x * x).backward();
  CHECK_VALUES(x.grad(), 12);
  x.remove_hook(doubling);
  const auto inner = x * 5;
  inner.register_hook([](const Tensor<float>& gradient) { return -gradient; });
  (inner + inner).backward();
  CHECK_VALUES(seen, 6, -10);
  CHECK_VALUES(x.grad(), 2);
}

TEST_CASE("a hook that writes in place changes its own tensor's gradient alone") {
  const auto a = ones({2}).requires_grad(), b = ones({2}).requires_grad(), seed = tensor({1, 2});
  a.register_hook([](const Tensor<float>& gradient) { gradient *= 3; });
  (a + b).backward(seed);
  CHECK_VALUES(a.grad(), 3, 6);
  CHECK_VALUES(b.grad(), 1, 2);
  const auto earlier = a.grad();
  (a + b).backward(seed);
  CHECK_VALUES(earlier, 6, 12);  // As without a hook, and as in PyTorch
}

TEST_CASE("a view that changes nothing has a gradient of its own") {
  const auto x = ones({2}).requires_grad(), view = x.squeeze(0);
  view.register_hook([](const Tensor<float>& gradient) { return gradient * 10; });
  sum(x + view).backward();
  CHECK_VALUES(x.grad(), 11, 11);
}

TEST_CASE("a gradient can seed the pass that adds to it") {
  const auto x = ones({1}).requires_grad();
  x.set_grad(tensor({1}));
  (x + x * 2).backward(x.grad());
  CHECK_VALUES(x.grad(), 1 + 3);
}

TEST_CASE("a leaf that is frozen for a while keeps its hooks and its place in earlier graphs") {
  const auto x = tensor({3}).requires_grad();
  x.register_hook([](const Tensor<float>& gradient) { return -gradient; });
  const auto y = x * x;
  x.requires_grad(false);
  y.backward({.retain_graph = true});
  x.requires_grad();
  CHECK_FALSE(x.has_grad());
  (y + x).backward();
  CHECK_VALUES(x.grad(), -7);
}

TEST_CASE("a user's backward may treat a frozen or missing input as any other") {
  const auto a = ones({2}).requires_grad(), frozen = ones({3, 1});
  const auto y = record("mine", ones({}), inputs(Tensor<float>{}, frozen, a, zeros<Index>({4})),
                        [](const auto& /*dy*/, auto missing, auto dfrozen, auto da, auto ids) {
                          CHECK(missing.shape() == Shape{});
                          CHECK(dfrozen.shape() == Shape{3, 1});
                          CHECK(ids.shape() == Shape{4});
                          dfrozen += ones(dfrozen.shape());
                          dfrozen.accumulator()[2] += 1;
                          da += ones(da.shape());
                        });
  y.backward();
  CHECK_VALUES(a.grad(), 1, 1);
  CHECK_FALSE(frozen.has_grad());
}

TEST_CASE("a changed saved tensor and a freed graph are errors that name the op") {
  const auto x = ones({2}).requires_grad(), factor = ones({2});
  const auto stale = sum(x * factor);
  factor[0].fill_(2);
  CHECK_FAILS(stale.backward(), "[mul] a tensor of shape [2] that backward needs was changed");
  CHECK(is_grad_enabled());
  const auto y = sum(x * factor);
  y.backward();
  CHECK_FAILS(y.backward(), "[sum] an earlier backward freed");
  CHECK_VALUES(x.grad(), 2, 1);
  CHECK_FAILS(x.fill_(0), "only under NoGrad");
  CHECK_FAILS((x * 2).backward(), "must have one element; got [2]");
}

TEST_CASE("an op without a gradient is never a silent zero") {
  const auto x = ones({2}).requires_grad(), other = ones({2}).requires_grad();
  CHECK_FAILS(sum(floor(x)).backward(), "[floor] this op has no gradient");
  CHECK_FAILS(other.detach().copy_(x), "no gradient flows through a write in place");
  sum(cast<float>(cast<Index>(x)) * other).backward();
  CHECK(nn::missing_gradients<float, Cpu>({{"cut", x}, {"whole", other}}) == std::vector<std::string>{"cut"});
}

TEST_CASE("compound assignment writes in place, or extends the graph") {
  const auto x = tensor({3}).requires_grad();
  auto total = zeros({1});
  total += x;
  total *= x;
  total.backward();
  CHECK_VALUES(x.grad(), 6);
  CHECK_FAILS(x -= 1, "only under NoGrad");
  const NoGrad no_grad;
  x -= x.grad() / 6;
  CHECK_VALUES(x, 2);
}

TEST_CASE("a graph gives back all its memory, run or not") {
  const auto x = ones({100}).requires_grad();
  const Index before = Cpu::allocator().stats().in_use;
  static_cast<void>(sum(softmax(x * x)));
  CHECK(Cpu::allocator().stats().in_use == before);
  const auto loss = sum(softmax(x * x));
  loss.backward();
  x.zero_grad();
  CHECK(Cpu::allocator().stats().in_use == before + 64);  // The block that holds the loss
}

TEST_CASE("a chain of a million ops runs backward and is destroyed") {
  const auto x = ones({}).requires_grad();
  auto y = x;
  for (int link = 0; link < 1'000'000; ++link) {
    y = record("link", y.detach(), inputs(y), [saved = Saved(y)](const auto& dy, auto dx) { dx += dy; });
  }
  y.backward({.retain_graph = true});  // So that the destructor has the whole chain to free
  y = {};
  CHECK_VALUES(x.grad(), 1);
}

struct Cube {
  template <Real R>
  static R value(R x) {
    return x * x * x;
  }
  template <Real R>
  static R derivative(R x) {
    return 3 * x * x;
  }
};

TEST_CASE_TEMPLATE("a user's functor is an op in every type", T, float, double, bf16) {
  const auto x = tensor<T>({1, -2}).requires_grad();
  const auto y = unary<Cube>("cube", x);
  y.backward(tensor<T>({1, 2}));
  CHECK_VALUES(y, 1, -8);
  CHECK_VALUES(x.grad(), 3, 24);
}

struct SteepRelu : Relu {
  template <Real R>
  static R derivative(R /*x*/) {
    return 7;
  }
};

TEST_CASE("a functor's own derivative wins over one that it inherits") {
  const auto x = tensor({3}).requires_grad();
  unary<SteepRelu>("mine", x).backward();
  CHECK_VALUES(x.grad(), 7);
}

TEST_CASE("a user's op with a gradient of the wrong shape is named") {
  const auto x = ones({2}).requires_grad();
  const auto y = record("mine", ones({}), inputs(x), [](const auto& dy, auto dx) { dx += dy; });
  CHECK_FAILS(y.backward(), "[mine] a gradient must have its input's shape; got [] for [2]");
}

}  // namespace
}  // namespace gradus::testing
