#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <variant>

#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("assignment to a view writes through, broadcasting") {
  const auto x = zeros({3, 2});
  x[0] = tensor({1, 2});
  x.slice(0, 1, 3) = tensor({2, 1}, {3, 4});
  x[2][1] = 5;
  CHECK_VALUES(x, 1, 2, 3, 3, 4, 5);
  x.slice(0, 1, 3) = x.slice(0, 0, 2);
  CHECK_VALUES(x, 1, 2, 1, 2, 3, 3);
  x[0] = x[1] = x[2];
  CHECK_SAME(x, full({6}, 3));

  const auto flags = zeros<bool>({2});
  flags[1] = true;
  CHECK_VALUES(flags, 0, 1);
  static_assert(!std::is_assignable_v<bf16, float>, "x.at({0}) = 1 would change nothing");
}

TEST_CASE("an assignment that would lose a gradient or the write itself is an error") {
  const auto w = ones({2, 2}).requires_grad(), x = zeros({2, 2});
  CHECK_FAILS(x[0] = w[0], "no gradient flows through a write in place");
  CHECK_FAILS(w[0] = x[0], "only under NoGrad");
  CHECK_FAILS(x.transpose().flatten() = ones({4}), "[=] the left side must be a variable or a view");
  CHECK_FAILS(index_select(x, 0, tensor<Index>({0})) = 1, "[=] the left side must be a variable or a view");
  CHECK_FAILS(x[0] = ones({3}), "sizes must match");
  CHECK_VALUES(x, 0, 0, 0, 0);

  const auto loss = sum(w * w);
  const NoGrad no_grad;
  w[0] = x[0];
  CHECK_VALUES(w, 0, 0, 1, 1);
  CHECK_FAILS(loss.backward(), "was changed in place");
}

TEST_CASE("assignment to grad() sets the gradient, and leaves the old one and the source alone") {
  const auto a = ones({2}).requires_grad(), b = ones({2}).requires_grad(), given = tensor({5, 6});
  sum(a * 2 + b * 3).backward();
  const auto old = a.grad();
  a.grad() = b.grad();
  b.grad() = old;
  CHECK_VALUES(a.grad(), 3, 3);
  CHECK_VALUES(b.grad(), 2, 2);

  a.grad() = given;
  sum(a).backward();
  a.grad()[0] = 0;
  a.grad() = a.grad() + a;
  CHECK_VALUES(a.grad(), 1, 8);
  CHECK_FALSE(a.grad().needs_grad());
  CHECK_VALUES(given, 5, 6);
  CHECK_FAILS(a.grad() = ones({1}), "[set_grad] the gradient must have the tensor's shape");

  a.grad() = {};
  CHECK_FAILS(a.grad() = given, "set_grad");
  a.set_grad(given);
  CHECK_VALUES(a.grad(), 5, 6);
}

TEST_CASE("containers and algorithms move handles, and write no values") {
  using Floats = Tensor<float>;
  static_assert(std::semiregular<Floats> && std::is_nothrow_move_assignable_v<Floats>);
  const auto x = tensor({3, 0, 2, 1});
  std::vector<Floats> views{x[0], x[1], x[2], x[3]};
  std::ranges::sort(views, {}, [](const Floats& view) { return view.item(); });
  views.erase(views.begin());
  views.insert(views.begin(), x[0]);
  std::swap(views[1], views[2]);
  std::rotate(views.begin(), views.begin() + 1, views.end());
  CHECK_VALUES(stack(views), 2, 1, 3, 3);

  std::optional<Floats> maybe = x[0];
  maybe = x[1];
  std::variant<Floats, int> either = x[0];
  either = x[1];
  std::map<int, Floats> by_key{{0, x[0]}};
  by_key[0] = x[1];
  Floats first = x[0], second = x[0];
  std::tie(first, second) = std::pair{x[1], x[2]};
  CHECK_VALUES(stack({*maybe, std::get<0>(either), by_key[0], first, second}), 0, 0, 0, 0, 2);
  CHECK_VALUES(x, 3, 0, 2, 1);
}

TEST_CASE("an alias that missed a compound assignment cannot be read") {
  const auto a = tensor({2}).requires_grad();
  const auto x = tensor({3});
  auto h = x;
  h *= a;
  CHECK_FAILS(h += x, "[*=] a tensor of shape [1] is out of date");
  CHECK_FAILS(x.item(), "out of date");
  h.backward();
  CHECK_VALUES(h, 6);
  CHECK_VALUES(a.grad(), 3);

  const auto m = zeros({2, 2});
  auto row = m[0];
  row += a;
  CHECK_FAILS(m.to_vector(), "[+=] a tensor of shape [2, 2] is out of date: an alias of shape [2]");
  CHECK_FAILS(m.select(1, 0).fill_(1), "out of date");
  CHECK_VALUES(m[1], 0, 0);
  CHECK_VALUES(row, 2, 2);
}

TEST_CASE("a parameter that missed a compound assignment cannot be trained or multiplied") {
  const nn::Linear<bf16> layer(ones({2, 2}), {}, Rng{});
  optim::Sgd optimizer(layer.parameters(), {.lr = 0.1});
  layer(ones<bf16>({2}));
  auto row = layer.weight[0];
  row += 1;
  sum(row).backward();
  CHECK_FAILS(optimizer.step(), "out of date");
  CHECK_FAILS(layer(ones<bf16>({2})), "out of date");
}

TEST_CASE("compound assignment works where no alias is read afterwards") {
  const auto w = tensor({2}).requires_grad();
  SUBCASE("on a residual stream, whose old values backward needs") {
    const auto x = w * 1;
    auto h = x;
    h += h * h;
    h *= h;
    h.backward();  // h = (w + w²)²
    CHECK_VALUES(w.grad(), 2 * 6 * 5);
  }
  SUBCASE("on one of several interleaved views") {
    const auto packed = tensor({2, 2}, {1, 2, 3, 4}) * w;
    auto q = packed.select(1, 0);
    q *= 10;
    sum(q * packed.select(1, 1)).backward();
    CHECK_VALUES(w.grad(), 10 * 14 * 2 * 2);
  }
  SUBCASE("on a buffer that is filled again") {
    const auto buffer = zeros({1});
    Tensor<float> h;
    for (const float value : {1.F, 2.F}) {
      buffer.mutable_span()[0] = value;
      h = buffer;
      h += w;
      CHECK_VALUES(h, value + 2);
    }
    buffer.copy_(h.detach());
    CHECK_VALUES(buffer, 4);
    CHECK_FAILS(h.item(), "that alias was written later");
  }
  SUBCASE("on a tensor that retains its gradient") {
    auto h = (w * 1).retain_grad();
    h *= 3;
    (h * 5).backward();
    CHECK_VALUES(h.grad(), 5);
  }
}

TEST_CASE("two views overlap exactly when writing one changes the other") {
  Rng rng{1};
  const auto memory = zeros({120});
  const auto random_view = [&] {
    const std::array<Shape, 4> shapes{Shape{120}, {10, 12}, {4, 5, 6}, {2, 3, 4, 5}};
    auto view = memory.reshape(shapes[static_cast<std::size_t>(rng.below(4))]);
    for (int axis = 0; axis < view.rank(); ++axis) {
      const Index start = rng.below(view.size(axis));
      view = view.slice(axis, start, start + 1 + rng.below(view.size(axis)), 1 + rng.below(3));
    }
    return view.transpose(0, rng.below(view.rank()));
  };
  int overlaps = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const auto a = random_view(), b = random_view();
    memory.fill_(0);
    a.fill_(1);
    const float shared = sum(b).item();
    const auto first = detail::Internals::region(a), second = detail::Internals::region(b);
    REQUIRE(detail::overlap(first, second) == (shared > 0));
    if (detail::covers(first, second)) REQUIRE(shared == static_cast<float>(b.numel()));
    overlaps += static_cast<int>(shared > 0);
  }
  CHECK(overlaps > 200);
  CHECK(overlaps < 1800);
}

}  // namespace
}  // namespace gradus::testing
