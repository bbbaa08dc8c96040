#include "exercises/course/expect.hpp"

namespace gradus::course {

Floats normal(const Shape& shape) {
  static Rng rng{1};
  return randn<float>(shape, rng);
}

std::string listed(const std::vector<Index>& numbers) {
  std::string text;
  for (const Index number : numbers) text += fmt::format("{}{}", text.empty() ? "" : ", ", number);
  return "[" + text + "]";
}

bool all_finite(const Floats& x) {
  return std::ranges::all_of(x.to_vector(), [](float value) { return std::isfinite(value); });
}

void expect_close(const std::string& what, const Floats& yours, const Floats& expected,
                  const std::vector<Mistake>& mistakes, double tolerance) {
  expect(yours.defined(), what + " is an empty tensor");
  if (is_close(yours, expected, tolerance)) return;
  for (const Mistake& mistake : mistakes) expect(!is_close(yours, mistake.result, tolerance), mistake.hint);
  expect(yours.shape() == expected.shape(),
         fmt::format("{} has the shape {}, and should have {}", what, yours.shape(), expected.shape()));
  expect(all_finite(yours), what + " has NaN or infinity in it; look for 0/0, ∞ − ∞, or the log or root of 0");

  const NoGrad no_grad;
  const Index worst = argmax(abs(yours - expected).flatten(), 0).item();
  std::vector<Index> place;
  Index rest = worst;
  for (int axis = yours.rank() - 1; axis >= 0; rest /= yours.size(axis--))
    place.insert(place.begin(), rest % yours.size(axis));
  throw Hint{fmt::format("{} is {:.5g} at {}, and should be {:.5g}", what, yours.flatten().at({worst}),
                         listed(place), expected.flatten().at({worst}))};
}

void expect_gradient(const std::string& what, const Function& f, const Floats& x, const Function& backward) {
  constexpr float kStep = 0.01F;  // Smaller steps drown in float's rounding.
  const Floats dy = normal(f(x).shape());
  std::vector<float> values = x.to_vector(), slopes;
  const auto total = [&] { return sum(f(Floats::from(x.shape(), values)) * dy).item(); };
  for (float& value : values) {
    const float before = value;
    value = before + kStep;
    const float above = total();
    value = before - kStep;
    slopes.push_back((above - total()) / (2 * kStep));
    value = before;
  }
  expect_close("beside finite differences, " + what, backward(dy), Floats::from(x.shape(), slopes), {}, 0.01);
}

void expect_differentiable(const std::string& what, const Function& f, const Floats& x) {
  expect_gradient("the gradient through " + what, f, x, [&](const Floats& dy) {
    const Floats input = x.detach().clone().requires_grad(), output = f(input);
    expect(output.needs_grad(),
           "no gradient flows through " + what + "; use ops on whole tensors, since item() and at() drop it");
    output.backward(dy);
    return input.grad();
  });
}

}  // namespace gradus::course
