// Which calls of cuDNN and cuBLASLt the backend makes, and what it does when they decline or go wrong.

#include "cuda/library_checks.hpp"
#include "cuda/trainer.hpp"
#include "emulator/libraries.hpp"
#include "emulator/machine.hpp"
#include "support/programs.hpp"

namespace gradus::testing {
namespace {

namespace sdpa = cuda::detail::cudnn;
using FusedCalls = std::pair<Index, Index>;
using LtProducts = std::map<std::uint32_t, int>;

/// Starts from zero counts, and puts the machine back when it ends.
class MachineScope : public AttentionScope {
 public:
  explicit MachineScope(cuda::AttentionKernel kernel = cuda::AttentionKernel::kDeterministic)
      : AttentionScope(kernel) {
    emulator::library_counts() = {};
  }
  ~MachineScope() {
    cuda::detail::sdpa_plans().clear();
    emulator::settings() = usual_;
    emulator::library_settings() = {};
  }

 private:
  emulator::Settings usual_ = emulator::settings();
};

TEST_CASE("a wrong result of cuDNN is caught at a shape's first use, reported once, and replaced") {
  for (const auto& [operand, name] : {std::pair{sdpa::kOut, "output"},
                                      {sdpa::kStats, "log-sum-exp"},
                                      {sdpa::kGradQ, "gradient of q"},
                                      {sdpa::kGradK, "gradient of k"},
                                      {sdpa::kGradV, "gradient of v"}}) {
    const MachineScope scope;
    int callbacks = 0;
    cuda::on_attention_fallback([&](const std::string& /*reason*/) { ++callbacks; });
    emulator::library_settings().wrong_cudnn_result = operand;
    for (int use = 0; use < 2; ++use) check_packed_attention({.heads = 2});
    CHECK(AttentionScope::fallbacks() == fmt::format("cuDNN's {} differs from the unfused kernel's", name));
    CHECK(callbacks == 1);
    CHECK(emulator::library_counts().cudnn_plans == 2);
    // The other direction stays fused, so each kernel's backward follows the other's forward here.
    CHECK(AttentionScope::fused_calls() == (operand <= sdpa::kStats ? FusedCalls{0, 2} : FusedCalls{2, 0}));
  }
}

TEST_CASE("if cuDNN's backward cannot follow its dropout, neither direction uses it") {
  const MachineScope scope;
  cuda::detail::sdpa_limits().few_scores = 0;
  std::string reason = "cuDNN's gradient of q differs from the unfused kernel's";
  SUBCASE("another mask") { emulator::library_settings().redraws_dropout = true; }
  SUBCASE("no plan") {
    emulator::settings().architecture = 100;
    reason = "cuDNN: Blackwell has no deterministic backward with dropout";
  }
  check_packed_attention({.batch = 1, .heads = 2, .dropout = 0.2, .document = 30});
  CHECK(AttentionScope::fallbacks() == reason);
  CHECK(AttentionScope::fused_calls() == FusedCalls{0, 0});
}

TEST_CASE("dropout, a window and documents together are fused and recorded") {
  const MachineScope scope;
  cuda::detail::sdpa_limits().few_scores = 0;
  const nn::GptConfig config{
      .vocab = 19, .context = 12, .layers = 1, .dim = 16, .heads = 2, .ffn = "swiglu", .dropout = 0.2, .window = 5};
  const train::Recipe recipe{.steps = 5, .optimizer = "sgd", .document_separator = 3};
  TinyTrainer<bf16, Cuda> eager(config, recipe, false), replayed(config, recipe, true);
  CHECK_SAME(replayed.run(), eager.run());
  CHECK(replayed.is_recorded());
  CHECK(AttentionScope::fallbacks() == "");
  CHECK(AttentionScope::fused_calls() == FusedCalls{7, 7});
}

TEST_CASE("what cuDNN refuses runs unfused, with cuDNN's reason") {
  const MachineScope scope;
  SdpaCase c{.batch = 1, .heads = 1, .kv_heads = 1};
  std::string reason;
  SUBCASE("no library") {
    emulator::library_settings().has_cudnn = false;
    reason = "libcudnn.so.9: cannot open shared object file";
  }
  SUBCASE("a plan that does not run") {
    emulator::library_settings().cudnn_executes = false;
    reason = "cuDNN: the execution failed";
  }
  SUBCASE("a head too large for Ampere's backward") {
    emulator::settings().architecture = 80;
    c.head_dim = 136;
    reason = "cuDNN: the head size is too large";
  }
  check_packed_attention(c);
  CHECK(AttentionScope::fallbacks() == reason);
  CHECK(cuda::attention_report().fused_backward == 0);
}

TEST_CASE("cuDNN is not asked for what it cannot do, and a user who wants the fastest kernel is told why") {
  const char* const too_few =
      "there are too few scores for a plan with dropout, or for a context that is no multiple of 64";
  for (const auto& [c, reason] : {std::pair{SdpaCase{.time = 63}, too_few},
                                  {{.head_dim = 4}, "head_dim is not a multiple of 8"},
                                  {{.misalignment = 4}, "q, k or v is broadcast, or not aligned to 16 bytes"},
                                  {{.dropout = 0.2}, too_few}}) {
    const MachineScope scope(cuda::AttentionKernel::kFastest);
    check_packed_attention(c);
    CHECK(AttentionScope::fallbacks() == reason);
    CHECK(emulator::library_counts().cudnn_plans == 0);
  }
  const MachineScope scope(cuda::AttentionKernel::kUnfused);
  check_packed_attention({});
  CHECK(AttentionScope::fallbacks() == "");
  CHECK(emulator::library_counts().cudnn_plans == 0);
}

TEST_CASE("only the fastest kernel's gradient changes from call to call") {
  const MachineScope scope(cuda::AttentionKernel::kFastest);
  const Results first = packed_attention_results<bf16, Cuda>({}), second = packed_attention_results<bf16, Cuda>({});
  CHECK(first[0] == second[0]);
  CHECK(first[1] != second[1]);
}

TEST_CASE("a capture builds no plan") {
  const MachineScope scope;
  const auto x = ones<bf16, Cuda>({1, 1, 64, 8}), out = zeros_like(x);
  const Cuda::Graph graph([&] { out.copy_(attention(x, x, x)); });
  graph.launch();
  CHECK_SAME(out, x);
  CHECK(AttentionScope::fallbacks() == "a shape was first used while a graph was being recorded");
  CHECK_FAILS(Cuda::Graph([] { sdpa::build_plan({}, cuda::detail::Stream::instance().handle()); }),
              "cudaStreamEndCapture failed");
}

TEST_CASE("at batch 64, 12 heads and context 1,024, the deterministic backward is four calls of 403 MB") {
  const MachineScope scope;
  emulator::settings().does_work = false;
  cuda::detail::attention_state().checks_plans = false;
  {
    const auto qkv = Tensor<bf16, Cuda>::empty({64, 1024, 36, 64}).requires_grad();
    const auto out = packed_attention(qkv, 12, {.causal = true});
    out.backward(out.detach());
  }
  Cuda::allocator().empty_cache();
  CHECK(AttentionScope::fused_calls() == FusedCalls{1, 4});
  CHECK(emulator::library_counts().largest_cudnn_workspace == Index{16} * 12 * 1024 * (1024 * 2 + 4));
}

TEST_CASE("the emulated cuDNN rejects a wrong stride, head size, pointer and workspace") {
  const auto memory = zeros<bf16, Cuda>({sdpa::kOperands, 512});
  const auto run = [&](detail::FunctionRef<sdpa::Sdpa&, sdpa::Pointers&> change, Index missing_bytes = 0) {
    sdpa::Sdpa shape{1, 1, 1, 64, 64, 8, 1, true, true};
    shape.strides.fill({512, 512, 8, 1});
    shape.strides[sdpa::kStats] = {64, 64, 1, 1};
    sdpa::Pointers pointers{};
    for (std::size_t i = 0; i < pointers.size(); ++i) pointers[i] = memory.mutable_data() + 512 * i;
    change(shape, pointers);
    const sdpa::Plan plan = sdpa::build_plan(shape, cuda::detail::Stream::instance().handle());
    if (!plan.error.empty()) return plan.error;
    plan.execute(pointers, cuda::detail::Buffer<char>(plan.workspace_bytes - missing_bytes).data());
    error_of([] { Cuda::synchronize(); });
    return emulator::take_fault();
  };
  CHECK(run([](auto&, auto&) {}) == "");
  CHECK(run([](auto&, auto&) {}, 1) == "cuDNN's workspace is too small, or not aligned");
  CHECK(run([](auto& s, auto&) { s.strides[sdpa::kK][2] = 12; }).ends_with("multiple of 16 bytes"));
  CHECK(run([](auto& s, auto&) { s.strides[sdpa::kStats][2] = 2; }).ends_with("must be contiguous"));
  CHECK(run([](auto& s, auto&) { s.head_dim = 4; }).ends_with("multiple of 8"));
  CHECK(run([&](auto&, auto& p) { p[sdpa::kQ] = memory.mutable_data() + 4; }).ends_with("outside its memory"));
  CHECK(run([](auto&, auto& p) { p[sdpa::kGradV] = p[sdpa::kV]; }).ends_with("also another operand"));
}

TEST_CASE("--attention-kernel is kept for a resume, and says when it has no effect") {
  const Workspace work;
  const std::string flags = "--steps 0 --sample-tokens 0 --eval-tokens 16 --attention-kernel fastest ";
  CHECK(work.train(flags + "--device cpu").fails_with(0, "--attention-kernel has no effect on the CPU"));
  CHECK(work.train(flags + "--device cuda --out run").fails_with(0, "no effect without a backward pass"));
  CHECK(work.run("grep attention-kernel run/config.toml").output == "attention-kernel = \"fastest\"\n");
  CHECK(work.train(
                "--device cuda --steps 1 --sample-tokens 0 --eval-tokens 16 --dtype f32 --attention-kernel fastest")
            .fails_with(0, "Attention is not fused: cuDNN needs bf16"));
}

TEST_CASE("GELU is an epilogue on Hopper, and a bias everywhere") {
  const MachineScope scope;
  LtProducts expected{{CUBLASLT_EPILOGUE_BIAS, 4}};
  SUBCASE("Ampere") { emulator::settings().architecture = 80; }
  SUBCASE("Hopper") {
    expected[CUBLASLT_EPILOGUE_BIAS] = expected[CUBLASLT_EPILOGUE_GELU_AUX_BIAS] =
        expected[CUBLASLT_EPILOGUE_DGELU] = 2;
  }
  check_gelu_mlp({});
  CHECK(emulator::library_counts().lt_products == expected);
}

TEST_CASE_TEMPLATE("an Mlp uses cuBLASLt's GELU only for the tanh approximation, and not under an observer",
                   Activation, GeluTanh, Gelu) {
  const MachineScope scope;
  nn::Mlp<Activation, bf16, Cuda> mlp({.arch = "gpt2", .dim = 8, .hidden = 16}, nn::Variant("gelu"), Rng{1});
  const auto x = ones<bf16, Cuda>({2, 8});
  const Values unobserved = values(mlp(x));
  const detail::Observer observer;
  CHECK_CLOSE(mlp(x), unobserved, kTolerance<bf16>);
  CHECK(emulator::library_counts().lt_products[CUBLASLT_EPILOGUE_GELU_AUX_BIAS] ==
        (std::same_as<Activation, GeluTanh> ? 1 : 0));
}

TEST_CASE("when cuBLASLt offers or accepts no algorithm, plain products give the same results") {
  const MachineScope scope;
  bool is_fused = false;
  SUBCASE("none offered") { emulator::settings().has_fused_products = false; }
  SUBCASE("none accepted") { emulator::library_settings().rejected_algorithms = 2; }
  SUBCASE("the second accepted") {
    emulator::library_settings().rejected_algorithms = 1;
    is_fused = true;
  }
  check_gelu_mlp({});
  check_results(broadcast_product_results<float, Cuda>(), broadcast_product_results<double, Cpu>(),
                kTolerance<float>);
  CHECK(emulator::library_counts().lt_products.empty() == !is_fused);
}

TEST_CASE("the emulated cuBLAS rejects a batch stride of 0, and results that overlap") {
  const auto a = ones<float, Cuda>({2, 2, 2}), c = zeros_like(a);
  const auto multiply = [&](long long a_stride, long long c_stride) {
    const float one = 1, zero = 0;
    const cublasStatus_t status = cublasGemmStridedBatchedEx(
        cuda::detail::Blas::instance().handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, a.data(), CUDA_R_32F, 2,
        a_stride, a.data(), CUDA_R_32F, 2, 4, &zero, c.mutable_data(), CUDA_R_32F, 2, c_stride, 2,
        CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    error_of([] { Cuda::synchronize(); });
    return status == CUBLAS_STATUS_SUCCESS ? emulator::take_fault() : cublasGetStatusName(status);
  };
  CHECK(multiply(4, 4) == "");
  CHECK(multiply(0, 4) == "CUBLAS_STATUS_INVALID_VALUE");
  CHECK(multiply(4, 3) == "the results of a batched product overlap");
}

TEST_CASE("below sm_80, a bf16 product that cuBLAS refuses says to use f32, and f32 works") {
  const MachineScope scope;
  emulator::settings().architecture = 75;
  const auto x = ones<bf16, Cuda>({2, 1, 64, 8});
  const char* advice = "bf16 needs sm_80 or later, and the GPU is sm_75; use f32";
  CHECK_FAILS(matmul(x, x.transpose()), advice);
  CHECK_FAILS(attention(x, x, x), advice);
  CHECK_FAILS((gelu_mlp_results<bf16, Cuda>({})), advice);
  check_results(packed_attention_results<float, Cuda>({}), packed_attention_results<float, Cpu>({}),
                kTolerance<float>);
}

TEST_CASE("every product of the loss is aligned, though the vocabulary is not") {
  const MachineScope scope;
  lm_head_results<bf16, Cuda>(75);
  CHECK(emulator::library_counts().unaligned_products == 0);
  linear(ones<bf16, Cuda>({16, 8}), ones<float, Cuda>({75, 8}));
  CHECK(emulator::library_counts().unaligned_products == 1);
}

TEST_CASE_TEMPLATE("a token is one launch of a graph and one wait, with no allocation", T, float, bf16) {
  for (const char* ffn : {"swiglu", "dsmfn", kTop2Dsmfn}) {
    nn::GptConfig config = with_modern_switches(tiny_gpt(ffn));
    config.context = 40;
    nn::Generator generator(nn::Gpt<T, Cuda>(config, Rng{1}), {1, 2}, {.top_p = 0.9, .most_tokens = 20});
    for (int step = 0; step < 6; ++step) generator.step();
    emulator::counts() = {};
    for (int step = 0; step < 10; ++step) generator.step();
    const emulator::Counts counts = emulator::counts();
    INFO(ffn);
    CHECK(counts.graph_launches == 10);
    CHECK(counts.waits == 10);
    CHECK(counts.kernel_launches + counts.captures + counts.allocations == 0);
  }
}

}  // namespace
}  // namespace gradus::testing
