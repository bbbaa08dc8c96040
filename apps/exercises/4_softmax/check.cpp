#include "exercises/4_softmax/task.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/expect.hpp"

namespace gradus::course {

void check_softmax() {
  step("softmax is the library's", [] {
    const Floats x = normal({4, 4}), powers = exp(x), deep = normal({2, 3, 5});
    expect_close("your softmax", softmax(x), gradus::softmax(x),
                 {{powers / sum(powers), "you divide by the sum of all rows; each row has its own"},
                  {powers / sum(powers, -1), "your sums line up with the columns; keep the axis: sum(x, -1, true)"},
                  {gradus::softmax(x, 0), "your columns add up to 1; it is the rows that should"}});
    expect_close("with three axes, your softmax", softmax(deep), gradus::softmax(deep));
  });
  step("softmax is stable", [] {
    expect(all_finite(softmax(Floats::from({1, 2}, {1000, 999}))),
           "your softmax overflows at 1000; subtract the row's maximum");
    const auto x = Floats::from({3, 2}, {1000, 999, -1000, -1001, 0, -kInfinity<float>});
    expect(all_finite(softmax(x)),
           "a row near -1000 beside one near 1000 gives 0/0; subtract each row's own maximum");
    expect_close("your softmax", softmax(x), gradus::softmax(x));
  });

  const Floats logits = normal({4, 6});
  const Ids targets = Ids::from({4}, {2, 0, 5, 2});
  const auto loss = [&](const Floats& x) { return cross_entropy(x, targets); };
  step("cross_entropy is the library's", [&] {
    const Floats expected = gradus::cross_entropy(logits, targets);
    expect_close("your loss", loss(logits), expected,
                 {{expected * 4, "you sum the rows' losses; take their mean"},
                  {-expected, "your loss is negative; it is minus the log of the probability"},
                  {expected / std::log(2.0), "your loss is in bits; use the natural log"}});
  });
  step("cross_entropy is stable", [] {
    const Floats yours = cross_entropy(Floats::from({1, 2}, {1000, 0}), Ids::from({1}, {1}));
    expect(all_finite(yours),
           "the target's probability e^-1000 rounds to 0, and its log is -∞; take the log by hand: "
           "ln Σ exp(x − max) − (x[target] − max)");
    expect(is_close(yours, full<float>({}, 1000)),
           fmt::format("a target 1000 below the other logit costs 1000, and you give {}; add no epsilon",
                       yours.item()));
  });
  step("your gradient agrees with the library and with finite differences", [&] {
    const Floats input = logits.clone().requires_grad();
    gradus::cross_entropy(input, targets).backward();
    expect_close("your gradient", cross_entropy_gradient(logits, targets), input.grad(),
                 {{input.grad() * 4, "the loss is a mean, so divide its gradient by the number of rows"},
                  {-input.grad(), "your gradient points downhill; it is the probabilities minus the targets"},
                  {gradus::softmax(logits) / 4, "subtract 1 from each target's probability"}});
    expect_gradient("your gradient", loss, logits,
                    [&](const Floats& dy) { return dy * cross_entropy_gradient(logits, targets); });
  });
  step("autograd finds its way through both", [&] {
    expect_differentiable("your softmax", softmax, logits);
    expect_differentiable("your loss", loss, logits);
  });
}

}  // namespace gradus::course
