#include "exercises/15_scaling/task.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/short_run.hpp"
#include "exercises/course/step.hpp"

namespace gradus::course {

namespace {

bool is_about(double yours, double expected) { return std::abs(yours / expected - 1) < 1e-4; }

/// Two blocks have 2·(4 + 3·3)·dim² weights, and the embedding 256·dim.
nn::Gpt<float> gpt_of_width(Index dim) {
  return nn::Gpt<float>(
      {.vocab = 256, .context = 32, .layers = 2, .dim = dim, .heads = 1, .hidden = 3 * dim, .ffn = "swiglu"},
      Rng{15});
}

Run run_with_budget(double flops, Index dim, const SplitText& text) {
  const nn::Gpt<float> model = gpt_of_width(dim);
  const auto parameters = static_cast<double>(model.parameter_count());
  const Index steps = steps_for(flops, parameters, Index{8} * 32);
  const Run run{flops, parameters, loss_after_training(model, text, steps, 8, Rng{15})};
  fmt::print("{:8.0f}{:12.0f}{:8}{:8.3f}\n", flops / 1e9, parameters, steps, run.loss);
  return run;
}

}  // namespace

void check_scaling() {
  step("steps_for spends the budget", [] {
    const Index yours = steps_for(1e9, 1000, 256);
    expect(yours != 1953, "you count 2 FLOPs a parameter, which is forward alone");
    expect(yours == 651 && steps_for(1e9, 1000, 128) == 1302 && steps_for(17, 1, 1) == 3,
           "divide the budget by 6·parameters·tokens_per_step, and round to the nearest");
  });
  step("fit_power_law finds a law in noisy points", [] {
    // Factors of 2, 1/4 and 2 around y = 3·x^−0.5 change neither the mean nor the slope of ln y.
    const auto [scale, exponent] = fit_power_law({4, 16, 64}, {1.5 * 2, 0.75 / 4, 0.375 * 2});
    expect(!is_about(scale, std::log(3)), "the line's intercept is ln(scale); take its exponential");
    expect(is_about(scale, 3) && is_about(exponent, -0.5),
           fmt::format("you fit {:.4g}·x^{:.4g}, and least squares on the logarithms gives 3·x^-0.5", scale,
                       exponent));
  });
  const std::vector<Run> runs{{400, 10, 3}, {100, 10, 4},   {400, 20, 2},
                              {100, 20, 5}, {400, 40, 2.5}, {100, 5, 4.5}};
  step("frontier keeps the best run of each budget", [&] {
    const std::vector<Run> best = frontier(runs);
    expect(best.size() == 2, fmt::format("two budgets give two runs; you give {}", best.size()));
    expect(best[0].flops < best[1].flops, "put the smallest budget first");
    expect(best[0].parameters == 10 && best[1].parameters == 20, "keep the run with the lowest loss");
  });
  step("predict extends the frontier", [&] {
    const Run yours = predict(runs, 1600);
    expect(
        yours.flops == 1600 && is_about(yours.parameters, 40) && is_about(yours.loss, 1),
        fmt::format("4 times the budget doubles the best size and halves its loss, so 40 and 1 come next; you give "
                    "{:.4g} and {:.4g}. Fit the frontier alone",
                    yours.parameters, yours.loss));
  });
}

void test_scaling_law(const std::string& text) {
  constexpr double kLargeBudget = 40e9;
  const SplitText split(byte_tokens(text));
  fmt::print("\n{:>8}{:>12}{:>8}{:>8}\n", "GFLOP", "Parameters", "Steps", "Loss");
  std::vector<Run> runs;
  for (const double flops : {1e9, 4e9, 16e9}) {
    for (const Index dim : {8, 16, 24, 40}) runs.push_back(run_with_budget(flops, dim, split));
  }
  const Run predicted = predict(runs, kLargeBudget);
  fmt::print("\nFor {:.0f} GFLOP you predict {:.0f} parameters and the loss {:.3f}. The nearest model gives:\n",
             kLargeBudget / 1e9, predicted.parameters, predicted.loss);
  const double width = (std::sqrt(256.0 * 256 + 4 * 26 * predicted.parameters) - 256) / (2 * 26);
  const Run measured = run_with_budget(kLargeBudget, 2 * std::clamp<Index>(std::llround(width / 2), 4, 64), split);
  fmt::print("Your prediction is off by {:+.3f}.\n\n", predicted.loss - measured.loss);
}

}  // namespace gradus::course
