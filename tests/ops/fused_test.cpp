#include "support/testing.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("products of vectors, matrices and batches") {
  const auto a = tensor({2, 2}, {1, 2, 3, 4}), v = tensor({1, 10});
  CHECK_VALUES(matmul(a, a), 7, 10, 15, 22);
  CHECK_VALUES(matmul(a, v), 21, 43);
  CHECK_VALUES(matmul(v, a), 31, 42);
  CHECK_VALUES(matmul(a, stack({eye(2), a})), 1, 2, 3, 4, 7, 10, 15, 22);
  CHECK_VALUES(linear(v, a, tensor({100, 200}), v), 122, 253);
  CHECK_FAILS(matmul(zeros({8, 4, 3}), zeros({2, 3})), "[matmul] inner sizes must match; got [8, 4, 3] and [2, 3]");
}

TEST_CASE("a bf16 product follows a change to its float weight") {
  const auto weight = tensor({1, 2}, {1, 2});
  CHECK_VALUES(linear(ones<bf16>({2}), weight), 3);
  weight.select(1, 0).fill_(5);
  CHECK_VALUES(linear(ones<bf16>({2}), weight), 7);
}

TEST_CASE("norms equal their formulas") {
  const auto x = tensor({1, 7});  // Mean 4, variance 9, mean square 25
  CHECK_CLOSE(layer_norm(x, tensor({5, 10}), tensor({1, 2}), 16), (Values{-2, 8}), 1e-6);
  CHECK_CLOSE(rms_norm(x, tensor({6, 12}), 11), (Values{1, 14}), 1e-6);
  CHECK_VALUES(mean_and_deviation(x, 16), 4, 5);
  CHECK_CLOSE(layer_norm(x + 1e6, {}, {}, 0), (Values{-1, 1}), 1e-6);
}

TEST_CASE("RoPE rotates the pair (i, i + half) by position·theta^(-i / half)") {
  const auto rotated = rope(broadcast_to(tensor({1, 0, 0, 1}), {4, 2, 4}), rope_table(4, 4, 100), 1)[3];
  CHECK_CLOSE(rotated[0], (Values{std::cos(3), -std::sin(0.3), std::sin(3), std::cos(0.3)}), 1e-6);
  CHECK_VALUES(rotated[1], 1, 0, 0, 1);
}

TEST_CASE("gates multiply the activation, the up value, the mask and the branch's weight") {
  const auto gate_up = tensor({1, -1, 2, 3, 5, 6, 7, 8}), weights = tensor({10, 100}),
             mask = tensor({2, 2}, {1, 1, 0, 1});
  CHECK_VALUES(gated<Relu>(gate_up), 5, 0, 14, 24);
  CHECK_VALUES(gated_branches<Relu>(gate_up, weights, mask), 50, 0, 0, 2400);
  CHECK_VALUES(gated_branches<Relu>(gate_up, weights, {}, Combine::kSum), 1450, 2400);
}

TEST_CASE("causal attention with grouped queries equals a plain loop") {
  constexpr Index kHeads = 4, kQueries = 3, kKeys = 5, kDim = 2;
  Rng rng{1};
  const auto q = randn({1, kHeads, kQueries, kDim}, rng), k = randn({1, 2, kKeys, kDim}, rng),
             v = randn({1, 2, kKeys, kDim}, rng);
  Values expected;
  for (Index head = 0; head < kHeads; ++head) {
    for (Index query = 0; query < kQueries; ++query) {
      double total = 0;
      Values mixed(kDim);
      for (Index key = 0; key <= query + kKeys - kQueries; ++key) {
        double score = 0;
        for (Index d = 0; d < kDim; ++d) score += q.at({0, head, query, d}) * k.at({0, head / 2, key, d});
        const double weight = std::exp(score / std::sqrt(kDim));
        total += weight;
        for (Index d = 0; d < kDim; ++d) mixed[d] += weight * v.at({0, head / 2, key, d});
      }
      for (const double value : mixed) expected.push_back(value / total);
    }
  }
  CHECK_CLOSE(attention(q, k, v, {.causal = true}), expected, kTolerance<float>);
  CHECK_FAILS(attention(q.slice(1, 0, 3), k, v), "heads must be a multiple of kv_heads");
  CHECK_FAILS(attention(q, k, v, {.dropout = 0.1}), "dropout needs an rng");
}

TEST_CASE("causal queries are the last positions, or with causal_upper_left the first") {
  const auto v = tensor({1, 1, 3, 1}, {2, 4, 12}), k = zeros_like(v);
  const auto queries = [](Index count) { return zeros({1, 1, count, 1}); };
  CHECK_VALUES(attention(queries(2), k, v, {.causal = true}), 3, 6);
  CHECK_VALUES(attention(queries(4), k, v, {.causal = true}), 0, 2, 3, 6);
  CHECK_VALUES(attention(queries(1), k, v, {.causal_upper_left = true}), 2);
  CHECK_VALUES(attention(queries(2), k, v, {.causal_upper_left = true}), 2, 3);
  CHECK_VALUES(attention(queries(4), k, v, {.causal_upper_left = true}), 2, 3, 6, 6);
  CHECK_FAILS(attention(k, k, v, {.causal = true, .causal_upper_left = true}), "set only one");
  CHECK_FAILS(composed::attention(k, k, v, {.dropout = 0.1}), "dropout needs an rng");
}

TEST_CASE("a query that may see nothing gives zeros, and no gradient") {
  const auto x = ones({1, 1, 2, 1}).requires_grad();
  const auto y = attention(x, x, x, {.mask = tensor<bool>({2, 2}, {0, 0, 1, 0})});
  sum(y).backward();
  CHECK_VALUES(y, 0, 1);
  CHECK_VALUES(x.grad(), 1, 0);
}

TEST_CASE("attention never holds all the scores") {
  constexpr Index kTime = 1024;
  const auto x = ones({1, 1, kTime, 4}).requires_grad();
  Cpu::allocator().reset_peak();
  const Index before = Cpu::allocator().stats().in_use;
  sum(attention(x, x, x, {.causal = true})).backward();
  CHECK(Cpu::allocator().stats().peak - before < kTime * kTime / 4);
}

}  // namespace
}  // namespace gradus::testing
