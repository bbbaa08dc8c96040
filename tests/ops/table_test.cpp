#include <set>

#include "support/op_checks.hpp"

namespace gradus::testing {
namespace {

using detail::Draw, detail::OpCase;

TEST_CASE("every gradient matches finite differences") {
  for_each_op<double, Cpu>([](const OpCase<double, Cpu>& entry, std::size_t, Draw draw) {
    if (entry.has_gradient) CHECK_LE(finite_difference_error(entry, draw).value_or(kInf), 1e-6);
  });
}

TEST_CASE("so does every gradient of a gradient") {
  for_each_op<double, Cpu>(
      [](const OpCase<double, Cpu>& entry, std::size_t, Draw draw) {
        if (entry.has_gradient)
          CHECK_LE(finite_difference_error(entry, draw, detail::op_gradient<double, Cpu>).value_or(kInf), 1e-6);
      },
      1);
}

TEST_CASE("second derivatives in float agree with double") { check_second_order_against_cpu<Cpu>(); }

TEST_CASE("finite differences expose a wrong gradient, and do not pass one that is all zero") {
  using T = double;
  using D = Cpu;
  using detail::OpArguments;
  const auto check = [](OpCase<T, D>::Function op) {
    return finite_difference_error(OpCase<T, D>{"faulty", "a w", detail::Domain::kAny, op}, {});
  };
  CHECK(check(GRADUS_OP(x[0] * x[0].detach())).value_or(0) == doctest::Approx(0.5));
  CHECK_FALSE(check(GRADUS_OP(x[0] * 0)).has_value());
}

TEST_CASE("float agrees with double") { check_ops_against_cpu<float, Cpu, double>(); }

TEST_CASE("bf16 agrees with float") { check_ops_against_cpu<bf16, Cpu, float>(); }

TEST_CASE_TEMPLATE("a fused op equals its composed form", T, double, float, bf16) {
  for_each_op<T, Cpu>(
      [](const OpCase<T, Cpu>& entry, std::size_t, Draw draw) {
        if (entry.composed != nullptr)
          CHECK_LE(relative_error(run_op(entry, draw), run_composed_form(entry, draw)), kTolerance<T>);
      },
      2);
}

TEST_CASE_TEMPLATE("an op on strided views equals the op on their copies", T, float, bf16) {
  for_each_op<T, Cpu>(
      [](const OpCase<T, Cpu>& entry, std::size_t, Draw draw) {
        CHECK_LE(relative_error(run_op(entry, {draw.seed, true}), run_op(entry, draw)), kTolerance<T>);
      },
      2);
}

TEST_CASE("two backward passes with half the gradient add up to one") {
  for_each_op<float, Cpu>(
      [](const OpCase<float, Cpu>& entry, std::size_t, Draw draw) {
        CHECK_LE(relative_error(run_op(entry, draw, 2), run_op(entry, draw)), kTolerance<float>);
      },
      1);
}

TEST_CASE("any axis may have size 0, 1, 7 or 65") {
  // The extreme of no elements, an index into none and a window over none do not exist.
  const std::set<std::string> undefined_when_empty{"max/a",
                                                   "max/w",
                                                   "min/a",
                                                   "argmax/b",
                                                   "argmin/a",
                                                   "argmin/w",
                                                   "gather/w",
                                                   "gather, smaller indices/w",
                                                   "index_select, rows/a",
                                                   "index_select, columns/w",
                                                   "embedding/a",
                                                   "embedding, wide table/a",
                                                   "index_select, middle axis/b",
                                                   "index/a",
                                                   "index/b",
                                                   "index_put/w",
                                                   "index_put, accumulate/a",
                                                   "scatter/w",
                                                   "scatter_add/a",
                                                   "scatter_add, smaller indices/w",
                                                   "conv1d, depthwise/b",
                                                   "conv2d/d",
                                                   "conv2d, stride, dilation and groups/d",
                                                   "max_pool2d/b",
                                                   "avg_pool2d/b",
                                                   "interpolate/b",
                                                   "interpolate/w",
                                                   "interpolate, bilinear/b",
                                                   "interpolate, bilinear/w",
                                                   "attention/b",
                                                   "attention, grouped/b"};
  const auto exact = detail::op_table<double, Cpu>();
  for_each_op<float, Cpu>(
      [&](const OpCase<float, Cpu>& entry, std::size_t position, Draw draw) {
        const std::string name = entry.name, shapes = entry.shapes;
        for (const char letter : std::set(shapes.begin(), shapes.end())) {
          if (letter < 'a') continue;
          for (const Index size : {0, 1, 7, 65}) {
            INFO(fmt::format("{} = {}", letter, size));
            const Draw edge{draw.seed, false, letter, size};
            const bool has_no_classes = letter == 'v' && name.find("cross_entropy") != std::string::npos;
            const bool has_no_image = letter == 'w' && (name.starts_with("conv") || name.find("_pool") == 3);
            if (size == 0 &&
                (has_no_classes || has_no_image || undefined_when_empty.contains(name + "/" + letter))) {
              CHECK_THROWS_AS(run_op(entry, edge), Error);
              continue;
            }
            // On an axis of one element many gradients are zero, so errors count against the inputs' scale too.
            const auto& reference = exact[position];
            const auto expected = reference.composed != nullptr && size < 65 ? run_composed_form(reference, edge)
                                                                             : run_op(reference, edge);
            CHECK_LE(relative_error(run_op(entry, edge), expected, 1), kTolerance<float>);
          }
        }
      },
      1);
}

}  // namespace
}  // namespace gradus::testing
