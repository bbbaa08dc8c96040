// What goes through cuDNN and cuBLASLt's epilogues, against the CPU.

#include "cuda/library_checks.hpp"
#include "support/programs.hpp"

namespace gradus::testing {
namespace {

bool can_fuse_attention() { return cuda::detail::cudnn::kIsLinked && Cuda::has_fast_bf16(); }

TEST_CASE("cuDNN's attention equals the CPU's, in both modes" * doctest::skip(!cuda::detail::cudnn::kIsLinked)) {
  for (const auto kernel : {cuda::AttentionKernel::kDeterministic, cuda::AttentionKernel::kFastest}) {
    for (const SdpaCase& c :
         {SdpaCase{.heads = 2, .time = 128, .head_dim = 64}, {.batch = 1, .kv_heads = 1, .causal = false}}) {
      const AttentionScope scope(kernel);
      check_packed_attention(c);
      if (!can_fuse_attention()) continue;
      CHECK(AttentionScope::fallbacks() == "");
      CHECK(AttentionScope::fused_calls() == std::pair<Index, Index>{1, 1});
    }
  }
}

TEST_CASE("attention with separate q, k and v, more keys than queries and a scale of its own equals the CPU's") {
  const auto results = []<Floating T, Device D>(T /*type*/, D /*device*/, bool upper_left) {
    Rng rng{3};
    const auto q = exact_noise<T, D>({2, 2, 64, 16}, rng).requires_grad();
    const auto k = exact_noise<T, D>({2, 1, 128, 16}, rng).requires_grad();
    const auto v = exact_noise<T, D>({2, 1, 192, 16}, rng).slice(2, 0, 128).requires_grad();  // As in a KV cache
    const auto out = attention(q, k, v, {.causal = !upper_left, .scale = 0.4, .causal_upper_left = upper_left});
    out.backward(exact_noise<T, D>(out.shape(), rng));
    return Results{values(out), values(q.grad()), values(k.grad()), values(v.grad())};
  };
  for (const bool upper_left : {true, false}) {
    const AttentionScope scope;
    check_results(results(bf16{}, Cuda{}, upper_left), results(0.0F, Cpu{}, upper_left), kTolerance<bf16>);
    CHECK(cuda::attention_report().fused_backward == (can_fuse_attention() ? 1 : 0));
  }
}

TEST_CASE("by default attention gives the same bits each time, whether or not its plan is new") {
  const AttentionScope scope;
  // On a GPU, only many blocks of keys would show sums in a changing order.
  const SdpaCase c =
      cuda::detail::kIsEmulated ? SdpaCase{} : SdpaCase{.heads = 12, .kv_heads = 12, .time = 1024, .head_dim = 64};
  const Results first = packed_attention_results<bf16, Cuda>(c);
  for (int again = 0; again < 3; ++again) check_results(packed_attention_results<bf16, Cuda>(c), first, 0);
}

TEST_CASE("the deterministic backward splits the batch, and then the heads, to bound its workspace") {
  constexpr Index kPerKvHead = Index{2} * 64 * 128 * 2;
  for (const auto& [kv_heads, calls] : {std::pair{6, 2}, {2, 6}}) {
    const AttentionScope scope;
    cuda::detail::sdpa_limits().workspace = kv_heads * kPerKvHead;
    check_packed_attention({.batch = 3, .heads = 6, .kv_heads = 3});
    if (can_fuse_attention()) CHECK(AttentionScope::fused_calls() == std::pair<Index, Index>{1, calls});
  }
}

TEST_CASE("windows, documents and any context stay fused, also when a long context goes in blocks") {
  for (const Index workspace : {cuda::detail::SdpaLimits{}.workspace, Index{2} * 64 * 64 * 2}) {
    for (const SdpaCase& c : {SdpaCase{.time = 128, .window = 70},
                              {.time = 128, .document = 23},
                              {.batch = 1, .time = 139},
                              {.batch = 1, .time = 75, .causal = false},
                              {.batch = 1, .time = 150, .window = 20, .document = 45}}) {
      INFO(workspace, " ", c.time, " ", c.window, " ", c.document);
      const AttentionScope scope;
      cuda::detail::sdpa_limits() = {workspace, 0};
      check_packed_attention(c);
      if (!can_fuse_attention()) continue;
      CHECK(AttentionScope::fallbacks() == "");
      CHECK((cuda::attention_report().fused_forward > 0 && cuda::attention_report().fused_backward > 0));
    }
  }
}

TEST_CASE("a query that sees no key gives zeros through cuDNN too") {
  const auto results = []<Floating T, Device D>(T /*type*/, D /*device*/) {
    Rng rng{3};
    const auto qkv = exact_noise<T, D>({2, 64, 3, 8}, rng).requires_grad();
    const auto first = to_device<D>(randint(0, 64, {2, 64}, rng)), end = to_device<D>(randint(0, 65, {2, 64}, rng));
    const auto out = packed_attention(qkv, 1, {.first_key = first, .end_key = end});
    out.backward(exact_noise<T, D>(out.shape(), rng));
    return Results{values(out), values(qkv.grad())};
  };
  const AttentionScope scope;
  check_results(results(bf16{}, Cuda{}), results(0.0F, Cpu{}), kTolerance<bf16>);
  CHECK(cuda::attention_report().fused_backward == (can_fuse_attention() ? 1 : 0));
}

TEST_CASE(
    "cuDNN's dropout drops its share, differs between calls and sequences, and has the gradient of its own mask") {
  if (!can_fuse_attention()) return;
  const AttentionScope scope;
  cuda::detail::sdpa_limits() = {Index{64} * 128 * 2, 0};  // A call for each sequence
  const DeviceRng<Cuda> draws(Rng{1});
  // With q = 0 and v the identity, the output is the mask over 64·(1 - p).
  const auto qkv = zeros<bf16, Cuda>({2, 64, 3, 64});
  qkv.select(2, 2).copy_(eye<bf16, Cuda>(64));
  const auto attend = [&] { return packed_attention(qkv.requires_grad(), 1, {.dropout = 0.25, .rng = draws}); };
  const auto out = attend();
  const auto weights = to_device<Cpu>(cast<float>(out.detach())).reshape({2, 64, 64});
  CHECK_CLOSE(mean(cast<float>(weights > 0)), 0.75, 0.03);  // Four deviations
  CHECK_CLOSE(weights, cast<float>(weights > 0) / 48, kTolerance<bf16>);
  CHECK(values(weights[0]) != values(weights[1]));
  CHECK(values(attend()) != values(out));

  Rng rng{2};
  const auto dout = exact_noise<float, Cpu>({2, 64, 64}, rng);
  out.backward(to_device<Cuda>(cast<bf16>(dout)).unsqueeze(2));
  CHECK_CLOSE(qkv.grad().select(2, 2), matmul(weights.transpose(), dout), kTolerance<bf16>);
  CHECK(AttentionScope::fused_calls() == std::pair<Index, Index>{4, 2});
  CHECK_FAILS(grad(sum(attend()), {qkv}, {.create_graph = true}), "cuDNN's dropout has no higher derivative");
}

TEST_CASE("a loss over a wide vocabulary, and sums of many rows, equal the CPU's") {
  const auto results = []<Floating T, Device D>(T /*type*/, D /*device*/) {
    Rng rng{9};
    const auto x = exact_noise<T, D>({3, 8}, rng).requires_grad();
    const auto weight = exact_noise<float, D>({20003, 8}, rng, 0.3).requires_grad();
    const auto loss = linear_cross_entropy(x, weight, to_device<D>(tensor<Index>({20002, -100, 0})));
    loss.backward();
    return Results{values(loss), values(x.grad()), values(weight.grad()),
                   values(sum(exact_noise<T, D>({2, 300, 40}, rng), 1))};
  };
  check_results(results(bf16{}, Cuda{}), results(0.0F, Cpu{}), kTolerance<bf16>);
}

// It runs none of our kernels, so that a sanitizer's complaint about it is not about Gradus.
TEST_CASE("cuBLAS alone") {
  if (!Cuda::has_fast_bf16()) return;
  const auto x = to_device<Cuda>(ones<bf16>({32, 64})), weight = to_device<Cuda>(ones<bf16>({192, 64}));
  const auto y = linear(x, weight), again = linear(x, weight, {}, y);
  CHECK_SAME(to_device<Cpu>(again), full<bf16>({32, 192}, 128));
  CHECK_SAME(to_device<Cpu>(matmul(y.transpose(), x)), full<bf16>({192, 64}, 2048));
}

TEST_CASE("fused attention is recorded on the second call of a step, and a replay reads new inputs") {
  const AttentionScope scope;
  Rng rng{4};
  const auto qkv = zeros<bf16, Cuda>({1, 64, 3, 8}), grad = zeros_like(qkv);
  const auto step = [&] {
    const auto input = qkv.detach().requires_grad();
    const auto out = packed_attention(input, 1, {.causal = true});
    out.backward(out.detach());
    grad.copy_(input.grad());
  };
  Replay<Cuda> replay(step);
  for (int call = 0; call < 3; ++call) {
    qkv.copy_(exact_noise<bf16, Cuda>(qkv.shape(), rng));
    replay();
    CHECK(replay.is_recorded() == (call > 0));
  }
  const Values replayed = values(grad);
  step();
  CHECK_SAME(grad, replayed);
  CHECK(AttentionScope::fallbacks() == "");
}

TEST_CASE("a GPT-2 that trains through cuDNN and the epilogues resumes exactly" *
          doctest::skip(!cuda::detail::cudnn::kIsLinked)) {
  const Workspace work;
  const std::string flags =
      "--device cuda --arch gpt2 --ffn gelu --context 64 --steps 5 --batch 1 --eval-tokens 64 --sample-tokens 0 ";
  work.train(flags + "--out whole").json();
  work.train(flags + "--out parts --stop-after 2 --no-graph").json();
  work.run("train_gpt --resume --out parts --device cuda --json").json();
  CHECK(work.are_identical("whole", "parts"));
  if (!can_fuse_attention()) return;
  // This mode says why, if any backward pass is not fused.
  CHECK(work.train(flags + "--attention-kernel fastest").errors.find("Attention is not fused") ==
        std::string::npos);
}

TEST_CASE("GPT-2's feedforward layer as one op equals the composed one, whichever inputs are frozen") {
  for (const unsigned frozen : {0b000000U, 0b000111U, 0b001010U, 0b110101U}) check_gelu_mlp({.frozen = frozen});
  check_gelu_mlp({.has_biases = false});
  check_gelu_mlp({.hidden = 13});
}

TEST_CASE("padding a vocabulary inside the loss changes no result and no shape") {
  for (const auto& [classes, rows] : {std::pair{75, 16}, {70, 67}, {75, 0}}) {
    const Results expected = lm_head_results<float, Cpu>(classes, rows);
    check_results(lm_head_results<float, Cuda>(classes, rows), expected, kTolerance<float>);
    check_results(lm_head_results<bf16, Cuda>(classes, rows), expected, kTolerance<bf16>);
  }
}

TEST_CASE_TEMPLATE("a product may broadcast either side over the batch", T, float, double, bf16) {
  check_results(broadcast_product_results<T, Cuda>(), broadcast_product_results<double, Cpu>(), kTolerance<T>);
}

}  // namespace
}  // namespace gradus::testing
