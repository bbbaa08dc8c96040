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
