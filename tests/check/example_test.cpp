#include "extension/mine.hpp"
#include "support/models.hpp"

// The example of docs/tutorial.md does what the page says.
namespace gradus::testing {
namespace {

TEST_CASE("squareplus") { CHECK_CLOSE(mine::squareplus(tensor({0, 1.5, -1.5})), (Values{1, 2, 0.5}), 1e-6); }

TEST_CASE("a sliding window sees its last tokens and no others, with a cache too") {
  nn::register_variant<mine::SlidingWindow<float, Cpu>>("example_window");
  nn::GptConfig config = tiny_gpt("swiglu");
  config.layers = 1;
  config.attention = "example_window:size=3";
  const nn::Gpt<float> model(config, Rng{1});
  const NoGrad no_grad;
  const auto last_logits = [&](const Values& ids) { return values(model(tensor<Index>({1, 5}, ids))[0][-1]); };
  const Values expected = last_logits({1, 2, 3, 4, 5});
  CHECK_SAME(last_logits({7, 8, 3, 4, 5}), expected);
  CHECK(last_logits({1, 2, 9, 4, 5}) != expected);

  nn::KvCache<float> cache;
  model(tensor<Index>({1, 4}, {1, 2, 3, 4}), &cache);
  CHECK_CLOSE(model(tensor<Index>({1, 1}, {5}), &cache), expected, 1e-5);
}

}  // namespace
}  // namespace gradus::testing
