#include "exercises/2_backward/task.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/expect.hpp"

namespace gradus::course {

namespace {

void check_two_gradients(const Shape& first, const Shape& second, Floats (*op)(const Floats&, const Floats&),
                         Gradients (*backward)(const Floats&, const Floats&, const Floats&)) {
  const Floats a = normal(first), b = normal(second), dy = normal(op(a, b).shape());
  const Floats left = a.clone().requires_grad(), right = b.clone().requires_grad();
  op(left, right).backward(dy);
  const Gradients yours = backward(a, b, dy);
  for (const auto& [name, gradient, input] : {std::tuple("da", yours.da, left), {"db", yours.db, right}}) {
    const std::string what = fmt::format("for {} and {}, your {}", first, second, name);
    expect(!gradient.defined() || gradient.numel() <= input.numel(),
           what + " is larger than its input, which was broadcast; pass it through unbroadcast");
    expect_close(what, gradient, input.grad());
  }
  expect_gradient(
      "your da", [&](const Floats& x) { return op(x, b); }, a,
      [&](const Floats& d) { return backward(a, b, d).da; });
  expect_gradient(
      "your db", [&](const Floats& x) { return op(a, x); }, b,
      [&](const Floats& d) { return backward(a, b, d).db; });
}

}  // namespace

void check_backward() {
  step("unbroadcast sums over axes that were added", [] {
    const Floats dy = normal({3, 3});
    expect_close("for [3] broadcast to [3, 3], your gradient", unbroadcast(dy, {3}), sum(dy, 0),
                 {{sum(dy, 1), "you sum over the last axis; shapes align at the end, so new axes are in front"},
                  {mean(dy, 0), "you take a mean; each copy adds its own gradient, so sum them"}});
    expect_close("for a number, your gradient", unbroadcast(dy, {}), sum(dy));
  });
  step("unbroadcast sums over axes of size 1", [] {
    const Floats dy = normal({4, 3}), deep = normal({2, 4, 3, 5});
    expect_close("for [4, 1] broadcast to [4, 3], your gradient", unbroadcast(dy, {4, 1}), sum(dy, 1, true),
                 {{sum(dy, 1), "your sum drops the axis of size 1; keep it, with sum(x, axis, true)"},
                  {dy, "an axis of size 1 was repeated too; sum over it"}});
    expect_close("with nothing broadcast, your gradient", unbroadcast(dy, {4, 3}), dy);
    expect_close("for [1, 3, 1] broadcast to [2, 4, 3, 5], your gradient", unbroadcast(deep, {1, 3, 1}),
                 sum(deep, {0, 1, 3}).reshape({1, 3, 1}));
  });
  step("multiply_backward agrees with the library and with finite differences", [] {
    const auto multiply = [](const Floats& a, const Floats& b) { return a * b; };
    const Floats a = normal({3}), b = normal({3}), dy = normal({3});
    expect_close("your da", multiply_backward(a, b, dy).da, dy * b,
                 {{dy * a, "the derivative of a·b in a is b, the other factor"}});
    check_two_gradients({4, 1}, {3}, multiply, multiply_backward);
    check_two_gradients({2, 1, 3}, {4, 3}, multiply, multiply_backward);
  });
  step("matmul_backward agrees with them on matrices", [] {
    const Floats a = normal({3, 3}), b = normal({3, 3}), dy = normal({3, 3});
    const Gradients yours = matmul_backward(a, b, dy);
    const std::string transpose =
        "the other factor must be transposed; square matrices hide that, so try 2×3 by 3×4";
    const std::string order =
        "the factors are in the wrong order; dy stands where the input that you ask about stood";
    expect_close("your da", yours.da, matmul(dy, b.transpose()),
                 {{matmul(dy, b), transpose}, {matmul(b.transpose(), dy), order}});
    expect_close("your db", yours.db, matmul(a.transpose(), dy),
                 {{matmul(a, dy), transpose}, {matmul(dy, a.transpose()), order}});
    check_two_gradients({2, 3}, {3, 4}, matmul<float, Cpu>, matmul_backward);
  });
  step("and on batches of matrices", [] {
    check_two_gradients({5, 2, 3}, {3, 4}, matmul<float, Cpu>, matmul_backward);
    check_two_gradients({1, 2, 3}, {2, 5, 3, 4}, matmul<float, Cpu>, matmul_backward);
  });
}

}  // namespace gradus::course
