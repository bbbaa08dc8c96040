#include "exercises/7_optimisers/task.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/expect.hpp"

namespace gradus::course {

namespace {

constexpr double kRate = 0.1;

/// How far the student's rule moves a weight over the gradients.
Floats change_by(decltype(adamw_step)* rule, const Floats& start, const std::vector<Floats>& gradients) {
  const Floats weight = start.clone();
  Moments moments{zeros_like(start), zeros_like(start)};
  for (const Floats& gradient : gradients) rule(weight, gradient.clone(), moments, kRate);
  expect(!is_close(weight, start), "the weight has not moved; change it in place, with `weight -= change`");
  return weight - start;
}

template <class Options>
Floats library_change(const Options& options, const Floats& start, const std::vector<Floats>& gradients) {
  const Floats weight = start.clone().requires_grad();
  optim::Optimizer<float> optimizer;
  optimizer.add_group({{"weight", weight}}, options);
  for (const Floats& gradient : gradients) {
    weight.set_grad(gradient);
    optimizer.step();
  }
  return weight.detach() - start;
}

/// A matrix with these singular values, between two fixed reflections.
Floats with_singular_values(const std::vector<double>& values, const Floats& left, const Floats& right) {
  const auto reflection = [](const Floats& v) {
    return eye<float>(v.size(0)) - matmul(v, v.transpose()) * (2 / sum(square(v)).item());
  };
  const Floats diagonal = zeros({left.size(0), right.size(0)});
  for (Index i = 0; i < std::ssize(values); ++i) diagonal[i][i].fill_(values[static_cast<std::size_t>(i)]);
  return matmul(matmul(reflection(left), diagonal), reflection(right));
}

void check_orthogonalise(Index rows, Index columns) {
  const Floats left = normal({rows, 1}), right = normal({columns, 1});
  const auto after = [&](int steps) {
    std::vector<double> values{0.8, 0.36, 0.48};  // Their squares add up to 1.
    for (double& s : values) {
      for (int step = 0; step < steps; ++step) s = 3.4445 * s - 4.7750 * std::pow(s, 3) + 2.0315 * std::pow(s, 5);
    }
    return with_singular_values(values, left, right);
  };
  expect_close(fmt::format("for {}×{}, your result", rows, columns), orthogonalise(after(0)), after(5),
               {{after(4), "you take four steps, and not five"},
                {after(6), "you take six steps, and not five"},
                {after(5).transpose(), "you transposed the matrix; transpose the result back"}},
               1e-3);
  expect(is_close(orthogonalise(after(0) * 50), after(5), 1e-3),
         "a matrix 50 times as large gives another result; divide by its norm first, or the iteration diverges");
}

}  // namespace

void check_optimisers() {
  const Floats start = normal({4, 6}), origin = zeros({4, 6});
  const std::vector<Floats> gradients{normal({4, 6}), normal({4, 6}), normal({4, 6}), normal({4, 6})};
  step("Adam's first step has the size of the rate", [&] {
    const Floats change = change_by(adamw_step, origin, {gradients[0]});
    expect(all_finite(change), "your first step is not finite; count it as step 1, since 1 − β⁰ is 0");
    const Floats expected = -kRate * gradients[0] / abs(gradients[0]);
    expect_close("your first step", change, expected,
                 {{-expected, "you go uphill; subtract the step"},
                  {expected * 0.1, "the first moment starts at 0 too; divide it by 1 − β₁^steps"},
                  {expected * 10, "the second moment starts at 0 too; divide it by 1 − β₂^steps"}});
  });
  step("weight decay is apart from the gradient", [&] {
    expect_close("with no gradient, your step", change_by(adamw_step, start, {origin}),
                 -kRate * kWeightDecay * start,
                 {{-kRate * start / abs(start),
                   "you add the decay to the gradient, which is Adam with an L2 penalty; shrink the weight itself"},
                  {-kWeightDecay * start, "the decay is multiplied by the rate too"}});
  });
  step("four steps of AdamW are the library's", [&] {
    const optim::AdamWOptions options{kRate, kBeta1, kBeta2, kEpsilon, kWeightDecay};
    const Floats yours = change_by(adamw_step, start, gradients);
    expect(is_close(yours, library_change(options, start, gradients)),
           "your later steps are wrong; the moments start at 0, so divide them by 1 − β^steps, but store them "
           "undivided. Apply the decay to the weight as it was before the step");
  });
  step("orthogonalise moves the singular values as the polynomial says", [] {
    check_orthogonalise(3, 5);
    check_orthogonalise(5, 3);
    expect(all_finite(orthogonalise(zeros({3, 3}))), "a matrix of zeros gives 0/0; add 1e-7 to its norm");
  });
  step("four steps of Muon are the library's", [&] {
    const auto library = [&](double momentum, double decay) {
      return library_change(optim::MuonOptions{kRate, momentum, decay, false}, start, gradients);
    };
    // On some CPUs the library iterates in bf16.
    expect_close(
        "your change", change_by(muon_step, start, gradients), library(kBeta1, kWeightDecay),
        {{library(0, kWeightDecay), "you orthogonalise the gradient; it is the momentum that Muon follows"},
         {library(kBeta1, 0), "Muon decays the weight as AdamW does"}},
        0.08);
  });
}

}  // namespace gradus::course
