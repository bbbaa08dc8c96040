#include "exercises/12_dsmfn/weights.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/expect.hpp"

namespace gradus::course {

void check_dsmfn() {
  nn::Dsmfn<float> layer({.dim = 6, .hidden = 20}, nn::Variant(kRealDsmfn), Rng{12});
  for (const auto& parameter : layer.parameters())
    parameter.value.requires_grad(false).copy_(normal(parameter.value.shape()) * 0.6);
  const DsmfnWeights weights = weights_of(layer);
  const Floats x = normal({7, 6});

  step("branches follows equation 1", [&] {
    const Floats gate = matmul(x, weights.gate).reshape({7, 4, 5}), up = matmul(x, weights.up).reshape({7, 4, 5});
    expect_close("your unit", branches(x, weights), silu(gate * weights.mask) * up,
                 {{silu(gate) * weights.mask * up,
                   "your mask is outside the silu, which is the same only for a "
                   "mask of 0 and 1; multiply the gate by it first"},
                  {silu(gate) * up, "you leave out the mask"}});
  });
  step("branch_weights is the library's router", [&] {
    const auto route = [&](const Floats& mu, const Floats& sigma) {
      const auto hidden = silu(matmul(cat({mu, sigma}, -1), weights.router_in) + weights.router_in_bias);
      return gradus::softmax(matmul(hidden, weights.router_out) + weights.router_out_bias);
    };
    const Floats mu = mean(x, -1, true), variance = mean(square(x - mu), -1, true) + 1e-5;
    expect_close("your α", branch_weights(x, weights), layer.branch_weights(x),
                 {{route(mu, variance), "you give the router the variance; σ is its root"},
                  {route(mu, sqrt(variance * 6 / 5)), "your variance divides by dim − 1; here it is a plain mean"},
                  {route(sqrt(variance), mu), "μ comes first, and then σ"}});
  });
  step("dsmfn is the library's layer", [&] {
    expect_close(
        "your layer", dsmfn(x, weights), layer(x),
        {{layer(x) / 4, "your output is N times too small; multiply α by N, so that equal weights give SwiGLU"}});
  });
  step("its gradients agree with finite differences", [&] {
    expect_differentiable(
        "your layer", [&](const Floats& input) { return dsmfn(input, weights); }, x);
    const auto with_mask = [&](const Floats& mask) {
      DsmfnWeights changed = weights;
      changed.mask = mask;
      return dsmfn(x, changed);
    };
    expect_differentiable("your mask", with_mask, weights.mask);
  });
  step("paired_interval is Student's", [] {
    // The differences 1, 1, 1 and 5 have a mean of 2, a deviation of 2 and a standard error of 1.
    const auto [low, high] = paired_interval({11, 31, 51, 75}, {10, 30, 50, 70}, 3);
    const double middle = (low + high) / 2, error = (high - low) / 6;
    expect(std::abs(middle - 2) < 1e-6,
           fmt::format("the mean of a − b is 2, and your interval's middle is {}", middle));
    expect(error < 10, "your interval has the spread between the seeds in it; subtract each pair first");
    expect(std::abs(error - 2) > 1e-6, "you use the differences' deviation; their mean's is √n times smaller");
    expect(std::abs(error - std::sqrt(0.75)) > 1e-6, "divide the sum of squares by n − 1, and not by n");
    expect(std::abs(error - 1) < 1e-6, fmt::format("you give {} to {}, and it should be -1 to 5", low, high));
  });
}

}  // namespace gradus::course
