#include "exercises/5_norm_and_rope/task.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/expect.hpp"
#include "exercises/course/reference.hpp"

namespace gradus::course {

void check_norm_and_rope() {
  const Floats x = normal({2, 5, 8}), gain = normal({8});
  step("rms_norm is the library's", [&] {
    const Floats expected = gradus::rms_norm(x, gain);
    expect_close("your norm", rms_norm(x, gain), expected,
                 {{expected / std::sqrt(8), "you divide by the root of the sum of squares; it is their mean"},
                  {expected / gain, "multiply by the gain"},
                  {layer_norm(x, gain, zeros({8})), "you subtract the mean, which makes it LayerNorm"},
                  {x * rsqrt(mean(square(x))) * gain, "you take one mean over all tokens; each has its own"}});
  });
  step("rms_norm copes with tiny vectors", [&] {
    expect(all_finite(rms_norm(zeros({1, 8}), gain)), "a vector of zeros gives 0/0; add 1e-5 under the root");
    const Floats tiny = x * 0.002;
    expect(is_close(rms_norm(tiny, gain), gradus::rms_norm(tiny, gain)),
           "tiny vectors come out wrong; the 1e-5 goes under the root, after the mean");
  });
  step("rope is the library's", [&] {
    const Floats expected = library_rope(x, 0), mirror = Floats::from({8}, {1, 1, 1, 1, -1, -1, -1, -1});
    const auto in_halves = x.reshape({2, 5, 4, 2}).transpose().reshape(x.shape());
    const auto by_neighbours = library_rope(in_halves, 0).reshape({2, 5, 2, 4}).transpose().reshape(x.shape());
    expect_close("your rope", rope(x, 0), expected,
                 {{library_rope(x * mirror, 0) * mirror,
                   "you turn the other way; (a, b) becomes "
                   "(a·cos − b·sin, a·sin + b·cos)"},
                  {by_neighbours, "you pair neighbours, as some models do; ours pair i with i + dim/2"},
                  {library_rope(x, 0, 100), "your angles shrink too slowly; the exponent is 2i / dim"},
                  {library_rope(x, 1), "your positions count from 1; the first is `start`"}});
  });
  step("rope starts at any position", [&] {
    expect_close("from position 7, your rope", rope(x, 7), library_rope(x, 7),
                 {{library_rope(x, 0), "you ignore `start`; row r is at position start + r"}});
  });
  step("a score depends only on the distance", [&] {
    const auto scores = [&](Index start) { return matmul(rope(x[0], start), rope(x[1], start).transpose()); };
    expect_close("20 positions later, the table of q·k", scores(20), scores(0));
  });
  step("the gradients agree with finite differences", [&] {
    expect_differentiable(
        "your norm", [&](const Floats& input) { return rms_norm(input, gain); }, x);
    expect_differentiable(
        "your norm's gain", [&](const Floats& input) { return rms_norm(x, input); }, gain);
    expect_differentiable(
        "your rope", [](const Floats& input) { return rope(input, 3); }, x);
  });
}

}  // namespace gradus::course
