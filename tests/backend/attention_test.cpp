#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE_TEMPLATE("attention gives the same bits when many threads divide one head", T, float, bf16) {
  const auto results = [](int threads, bool causal) {
    const ThreadCount count(threads);
    Rng rng{1};
    const auto q = randn<T>({1, 2, 201, 19}, rng).requires_grad(), bias = randn<T>({201, 333}, rng).requires_grad();
    const auto k = randn<T>({1, 1, 333, 19}, rng).requires_grad(),
               v = randn<T>({1, 1, 333, 19}, rng).requires_grad();
    const auto y = attention(q, k, v, {.causal = causal, .bias = bias, .dropout = 0.1, .rng = DeviceRng<>(rng)});
    y.backward(q.detach());
    return values(
        cat({y.flatten(), q.grad().flatten(), k.grad().flatten(), v.grad().flatten(), bias.grad().flatten()}));
  };
  for (const bool causal : {false, true}) {
    for (const int threads : {2, 3, 16}) CHECK_SAME(results(threads, causal), results(1, causal));
  }
}

TEST_CASE("a window or a range of keys equals its mask, across tiles and threads") {
  Rng rng{1};
  const Index queries = 300, keys = 700;
  const auto q = randn({2, 2, queries, 8}, rng).requires_grad(), k = randn({2, 1, keys, 8}, rng).requires_grad();
  const auto v = randn({2, 1, keys, 20}, rng).requires_grad(), weights = randn({2, 2, queries, 20}, rng);
  const auto results = [&](int threads, const AttentionOptions<float>& options) {
    const ThreadCount count(threads);
    const auto y = attention(q, k, v, options);
    const auto grads = grad(y, {q, k, v}, {.grad_outputs = {weights}});
    return cat({y.flatten(), grads[0].flatten(), grads[1].flatten(), grads[2].flatten()});
  };
  const auto check = [&](const AttentionOptions<float>& options, const Tensor<bool>& mask) {
    CHECK_CLOSE(results(1, options), results(1, {.mask = mask}), kTolerance<float>);
    CHECK_SAME(results(5, options), results(1, options));
  };
  const auto key = arange(keys), own = arange(keys - queries, keys).unsqueeze(1);
  for (const Index window : {1, 64, 150, 9999})
    check({.causal = true, .window = window}, (key <= own) & (key > own - window));
  // Some ranges are empty, and some reach outside the keys.
  const auto first = arange(queries) * 2 + randint(-50, 150, {2, queries}, rng);
  const auto end = first + randint(-20, 90, {2, queries}, rng);
  check({.first_key = first, .end_key = end},
        ((key >= first.unsqueeze(2)) & (key < end.unsqueeze(2))).unsqueeze(1));
  CHECK_FAILS(attention(q, k, v, {.window = 4}), "needs causal");
}

TEST_CASE("ten times the context takes at most ten times the memory") {
  const auto peak = [](Index context) {
    const nn::Gpt<float> model({.vocab = 19, .context = context, .layers = 1, .dim = 16}, Rng{1});
    const auto ids = zeros<Index>({1, context});
    const Index before = Cpu::allocator().stats().in_use;
    Cpu::allocator().reset_peak();
    model.loss(ids, ids).backward();
    return Cpu::allocator().stats().peak - before;
  };
  CHECK(peak(4000) <= 10 * peak(400));
}

}  // namespace
}  // namespace gradus::testing
