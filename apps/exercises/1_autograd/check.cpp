#include "exercises/1_autograd/task.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/expect.hpp"

namespace gradus::course {

namespace {

using scalars::make_node, scalars::Value;

bool is_near(double a, double b) { return std::abs(a - b) <= 1e-4 * (1 + std::abs(b)); }

/// An op on two numbers, of which a function of one ignores the second.
void check_scalar_op(const std::string& name, const std::function<Value(Value, Value)>& op,
                     double (*formula)(double, double)) {
  step(name + " has the right value and derivatives", [&] {
    constexpr double kA = 0.7, kB = -1.6, kStep = 1e-6;
    const Value a = make_node(kA), b = make_node(kB), result = op(a, b);
    expect(is_near(result->value, formula(kA, kB)),
           fmt::format("your {} gives {:.4f}, and should give {:.4f}", name, result->value, formula(kA, kB)));
    const auto check = [&](const char* which, const Value& operand, double above) {
      const double slope = (above - formula(kA, kB)) / kStep;
      double yours = 0;
      for (const auto& input : result->inputs) yours += input.node == operand ? input.derivative : 0;
      expect(is_near(yours, slope),
             fmt::format("your {}'s derivative in its {} input, at {}, is {:.4f}; finite differences give {:.4f}",
                         name, which, operand->value, yours, slope));
    };
    check("first", a, formula(kA + kStep, kB));
    check("second", b, formula(kA, kB + kStep));
  });
}

/// The same random expression in the student's engine and in the library.
void check_random_expression(Rng& rng) {
  std::vector<Value> yours;
  std::vector<Floats> ours;
  for (int leaf = 0; leaf < 3; ++leaf) {
    yours.push_back(make_node(static_cast<float>(rng.uniform() - 0.5)));
    ours.push_back(full<float>({}, yours.back()->value).requires_grad());
  }
  for (int op = 0; op < 8; ++op) {
    const std::size_t a = yours.size() - 1, b = static_cast<std::size_t>(rng.below(std::ssize(yours)));
    yours.push_back(scalars::tanh(op % 2 == 0 ? add(yours[a], yours[b]) : divide(yours[b], exp(yours[a]))));
    ours.push_back(tanh(op % 2 == 0 ? ours[a] + ours[b] : ours[b] / exp(ours[a])));
  }
  scalars::backward(yours.back());
  ours.back().backward();
  for (std::size_t leaf = 0; leaf < 3; ++leaf) {
    const double expected = ours[leaf].has_grad() ? ours[leaf].grad().item() : 0;
    expect(is_near(yours[leaf]->grad, expected),
           fmt::format("a gradient is {:.5f}, and should be {:.5f}; does each node wait for all of its uses?",
                       yours[leaf]->grad, expected));
  }
}

}  // namespace

void check_autograd() {
  check_scalar_op("multiply", scalars::multiply, [](double a, double b) { return a * b; });
  check_scalar_op("divide", scalars::divide, [](double a, double b) { return a / b; });
  check_scalar_op(
      "exp", [](const Value& a, const Value&) { return exp(a); }, [](double a, double) { return std::exp(a); });
  check_scalar_op(
      "tanh", [](const Value& a, const Value&) { return tanh(a); }, [](double a, double) { return std::tanh(a); });

  step("backward follows a chain", [] {
    const Value x = make_node(2), y = multiply(multiply(x, make_node(3)), make_node(5));
    scalars::backward(y);
    expect(y->grad == 1, "the output's gradient in itself is 1; set it before anything else");
    expect(x->grad == 15, fmt::format("for x·3·5 you give x a gradient of {}, and not 15; multiply a node's "
                                      "gradient by the derivative, and pass it all the way down",
                                      x->grad));
  });
  step("a value that is used twice gets both gradients", [] {
    const Value x = make_node(3);
    scalars::backward(multiply(x, x));
    expect(x->grad != 3, "for x·x you keep only one use's gradient; add to grad with +=, and do not assign it");
    expect(x->grad == 6, fmt::format("for x·x at 3 you give {}, and not 6", x->grad));
  });
  step("a node waits until its gradient is complete", [] {
    for (const bool is_swapped : {false, true}) {
      const Value x = make_node(1), h = multiply(x, make_node(2)), g = multiply(h, make_node(3));
      scalars::backward(is_swapped ? add(g, h) : add(h, g));
      expect(x->grad == 8, fmt::format("for h + 3·h with h = 2·x you give {}, and not 8; h must pass its gradient "
                                       "on once, after both of its uses have added to it",
                                       x->grad));
    }
  });
  step(
      "each node is visited once",
      [] {
        const Value x = make_node(1);
        Value y = x;
        for (int doubling = 0; doubling < 50; ++doubling) y = add(y, y);
        scalars::backward(y);
        expect(x->grad == 0x1p50, fmt::format("after 50 doublings you give {}, and not 2⁵⁰", x->grad));
      },
      "50 doublings have 2⁵⁰ paths, so remember the nodes that you have seen");
  step("random expressions have the library's gradients", [] {
    Rng rng{1};
    for (int round = 0; round < 50; ++round) check_random_expression(rng);
  });
}

}  // namespace gradus::course
