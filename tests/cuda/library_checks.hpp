#pragma once

// Runs attention and GPT-2's feedforward layer on either device, at sizes that cuDNN and cuBLASLt's epilogues take.

#include "gradus/ops/fused/gelu_mlp.hpp"
#include "support/testing.hpp"

namespace gradus::testing {

/// An op's output, and then its gradients.
using Results = std::vector<Values>;

/// Random numbers that bf16 holds exactly, so that every type starts from the same ones.
template <Floating T, Device D>
Tensor<T, D> exact_noise(const Shape& shape, Rng& rng, double deviation = 1) {
  return to_device<D>(cast<T>(cast<bf16>(randn(shape, rng) * deviation)));
}

inline void check_results(const Results& actual, const Results& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    CHECK_CLOSE(actual[i], expected[i], tolerance);
  }
}

struct SdpaCase {
  Index batch = 2, heads = 4, kv_heads = 2, time = 64, head_dim = 8;
  bool causal = true;
  Index misalignment = 0;
  double dropout = 0;
  Index window = 0, document = 0;  // If positive, the second is the length of each document.
};

template <Floating T, Device D>
Results packed_attention_results(const SdpaCase& c) {
  Rng rng{5};
  const Shape shape{c.batch, c.time, c.heads + 2 * c.kv_heads, c.head_dim};
  const auto memory = exact_noise<T, D>({shape.numel() + c.misalignment}, rng);
  const auto qkv = memory.slice(0, c.misalignment, memory.numel()).reshape(shape).requires_grad();
  AttentionOptions<T, D> options{
      .causal = c.causal, .dropout = c.dropout, .rng = DeviceRng<D>(rng), .window = c.window};
  if (c.document > 0) {  // Each sequence has other bounds.
    const auto position = arange<Index>(c.time), shifted = position + arange<Index>(c.batch).unsqueeze(1) * 7;
    options.first_key = to_device<D>(position - remainder(shifted, c.document));
  }
  const auto out = packed_attention(qkv, c.kv_heads, options);
  out.backward(exact_noise<T, D>(out.shape(), rng));
  const auto [dq, dk, dv] = unpack_qkv(qkv.grad(), c.kv_heads);
  return {values(out), values(dq), values(dk), values(dv)};
}

/// The CPU in float is the oracle.
inline void check_packed_attention(const SdpaCase& c) {
  check_results(packed_attention_results<bf16, Cuda>(c), packed_attention_results<float, Cpu>(c), kTolerance<bf16>);
}

/// Empties the report and the cache of plans, and puts the settings back when it ends.
class AttentionScope {
 public:
  explicit AttentionScope(cuda::AttentionKernel kernel = cuda::AttentionKernel::kDeterministic) {
    forget();
    cuda::set_attention_kernel(kernel);
  }
  AttentionScope(const AttentionScope&) = delete;
  AttentionScope& operator=(const AttentionScope&) = delete;
  ~AttentionScope() {
    cuda::detail::sdpa_limits() = {};
    cuda::detail::attention_state() = {};
  }

  /// For tests that change the machine under the plans.
  static void forget() {
    Cuda::synchronize();
    cuda::detail::sdpa_plans().clear();
    cuda::detail::attention_state() = {};
  }

  static std::pair<Index, Index> fused_calls() {
    return {cuda::attention_report().fused_forward, cuda::attention_report().fused_backward};
  }

  static std::string fallbacks() {
    std::string all;
    for (const std::string& reason : cuda::attention_report().fallbacks) all += (all.empty() ? "" : "; ") + reason;
    return all;
  }
};

struct MlpCase {
  Index hidden = 32;
  bool has_biases = true;
  unsigned frozen = 0;  // A bit for each of x, the four parameters and the residual
};

/// Two passes, so that the second accumulates. The CPU composes the layer from basic ops.
template <Floating T, Device D>
Results gelu_mlp_results(const MlpCase& c) {
  Rng rng{6};
  unsigned bit = 0;
  const auto leaf = [&](const auto& x) { return x.requires_grad((c.frozen >> bit++ & 1U) == 0); };
  const auto x = leaf(exact_noise<T, D>({3, 5, 16}, rng));
  std::vector<Tensor<float, D>> w;
  for (const Shape& shape : {Shape{c.hidden, 16}, Shape{c.hidden}, Shape{16, c.hidden}, Shape{16}}) {
    w.push_back(leaf(exact_noise<float, D>(shape, rng, 0.3)));
    if (shape.rank() == 1 && !c.has_biases) w.back() = {};
  }
  const auto residual = leaf(exact_noise<T, D>(x.shape(), rng));
  Results results;
  for (int pass = 0; pass < 2; ++pass) {
    Tensor<T, D> y;
    if constexpr (D::kIsHost) {
      y = composed::linear(gelu_tanh(composed::linear(x, w[0], w[1])), w[2], w[3], residual);
    } else {
      y = detail::gelu_mlp(x, w[0], w[1], w[2], w[3], residual);
    }
    y.backward(exact_noise<T, D>(y.shape(), rng));
    results.push_back(values(y));
  }
  const auto add_grad = [&](const auto& input) {
    if (input.defined() && input.needs_grad()) results.push_back(values(input.grad()));
  };
  add_grad(x);
  for (const auto& parameter : w) add_grad(parameter);
  add_grad(residual);
  return results;
}

inline void check_gelu_mlp(const MlpCase& c) {
  check_results(gelu_mlp_results<bf16, Cuda>(c), gelu_mlp_results<float, Cpu>(c), kTolerance<bf16>);
}

/// A vocabulary of 75, of which `classes` count, with tied weights that already have a gradient.
template <Floating T, Device D>
Results lm_head_results(Index classes, Index rows = 16) {
  Rng rng{7};
  const auto x = exact_noise<T, D>({rows, 8}, rng).requires_grad();
  const auto weight = exact_noise<float, D>({75, 8}, rng).requires_grad();
  const auto targets = to_device<D>(randint(0, classes, {rows}, rng));
  Results results;
  for (int pass = 0; pass < 2; ++pass) {
    const auto loss = linear_cross_entropy(x, weight, targets, {.reduce = Reduce::kSum}, classes);
    (loss * 3).backward();
    results.push_back(values(loss));
  }
  CHECK(weight.grad().shape() == weight.shape());
  results.insert(results.end(), {values(x.grad()), values(weight.grad())});
  return results;
}

/// One matrix of a batch is broadcast, on the left and then on the right.
template <Floating T, Device D>
Results broadcast_product_results() {
  Rng rng{8};
  const auto one = exact_noise<T, D>({1, 5, 5}, rng), many = exact_noise<T, D>({3, 5, 5}, rng);
  return {values(matmul(one, many)), values(matmul(many, one))};
}

}  // namespace gradus::testing
