#include "exercises/10_online_softmax/task.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/expect.hpp"

namespace gradus::course {

namespace {

/// Two tiles must leave what one pass over all the scores gives.
void check_two_tiles(const Floats& first, const Floats& second) {
  const Floats scores = cat({first, second}, 1), values = normal({8, 5});
  const Floats largest = max(scores, -1, true), powers = exp(scores - largest);
  const Floats unscaled = cat({exp(first - max(first, -1, true)), exp(second - largest)}, 1);
  const Running yours =
      absorb(absorb(nothing_seen(3, 5), first, values.slice(0, 0, 4)), second, values.slice(0, 4, 8));
  expect(all_finite(yours.total) || !all_finite(second),
         "your total overflows; subtract the new maximum from the scores, and keep the larger of old and new");
  expect_close("your maximum", yours.maximum, largest,
               {{max(second, -1, true), "you forget the earlier maximum; keep the larger of the two"}});
  expect_close("your total", yours.total, sum(powers, -1, true),
               {{sum(unscaled, -1, true),
                 "the earlier total was relative to the earlier maximum; multiply it by "
                 "exp(old maximum − new maximum)"}});
  expect_close("your weighted sum", yours.weighted, matmul(powers, values),
               {{matmul(unscaled, values), "rescale the earlier weighted sum, just as you do the total"},
                {matmul(gradus::softmax(scores), values), "divide by the total only once, at the very end"}});
}

}  // namespace

void check_online_softmax() {
  step("absorb takes in a tile with a larger maximum", [] { check_two_tiles(normal({3, 4}), normal({3, 4}) + 2); });
  step("and one with a smaller maximum", [] { check_two_tiles(normal({3, 4}) + 3, normal({3, 4})); });
  step("and huge or hidden scores", [] {
    check_two_tiles(normal({3, 4}) + 1000, normal({3, 4}) + 1001);
    check_two_tiles(normal({3, 4}), full<float>({3, 4}, -kInfinity<float>));
  });
  step("tiled_attention is the library's attention", [] {
    const Floats q = normal({12, 4}), k = normal({12, 4}), v = normal({12, 4});
    const auto library = [&](const AttentionOptions<float>& options) {
      return attention(q.reshape({1, 1, 12, 4}), k.reshape({1, 1, 12, 4}), v.reshape({1, 1, 12, 4}), options)[0][0];
    };
    const Floats expected = library({.causal = true});
    expect_close("with one tile, your attention", tiled_attention(q, k, v, 12), expected,
                 {{library({}), "your tokens see later ones; give those keys a score of -∞"},
                  {library({.causal = true, .scale = 1.0}), "divide the scores by √dim"}});
    expect(is_close(tiled_attention(q, k, v, 4), expected),
           "one tile is right, and three are not; column c of a tile is key start + c, so shift the mask");
    expect(is_close(tiled_attention(q, k, v, 5), expected), "12 keys in tiles of 5 go wrong; the last tile has 2");
  });
  step("its memory grows with the length, and not with its square", [] {
    const auto peak_bytes = [](Index time) {
      const Floats x = normal({time, 8});
      const Index before = Cpu::allocator().stats().in_use;
      Cpu::allocator().reset_peak();
      tiled_attention(x, x, x, 32);
      return Cpu::allocator().stats().peak - before;
    };
    const Index shorter = peak_bytes(512), longer = peak_bytes(2048);
    expect(longer < 6 * shorter, fmt::format("4 times the tokens took {} times the memory; make only one tile's "
                                             "scores and one tile's mask at a time",
                                             longer / shorter));
  });
}

}  // namespace gradus::course
