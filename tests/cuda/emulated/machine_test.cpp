// What the backend asks of the machine, and what it does on machines that lack something.

#include "emulator/machine.hpp"

#include "common/settings/memory.hpp"
#include "cuda/trainer.hpp"
#include "gradus/train/parallel/tensor_sums.hpp"
#include "support/programs.hpp"
#include "support/twin_process.hpp"

namespace gradus::testing {
namespace {

TEST_CASE("a step neither waits nor allocates, and is recorded again only when DSMFN's mask freezes") {
  // An update runs after the mask and the rate are set, and before the next batch is asked for.
  struct Watched : nn::Gpt<bf16, Cuda> {
    emulator::Counts* before;
    bool on_step(nn::Progress progress) const {
      const bool changed = Gpt::on_step(progress);
      *before = emulator::counts();
      return changed;
    }
  };
  emulator::Counts before, after;
  const auto batches = [&](Index /*first*/, Index count) {
    after = emulator::counts();
    return data::Batch{to_device<Cuda>(random_ids({count, 11})), to_device<Cuda>(random_ids({count, 11}, 1))};
  };
  train::Trainer trainer(Watched{{tiny_gpt(), Rng{1}}, &before}, {.steps = 20, .batch = 2, .accumulate = 2},
                         batches);
  const emulator::Counts start = emulator::counts();
  trainer.optimizer.set_lr_factor(1);
  const auto launches_for_rate = emulator::counts().kernel_launches - start.kernel_launches;
  for (Index step = 0; step < 19; ++step) {
    trainer.step(step);
    CHECK(after.waits == before.waits);
    if (step < 2 || step == 12 || step == 13) continue;
    CHECK(after.allocations == before.allocations);
    CHECK(after.kernel_launches == before.kernel_launches + launches_for_rate);
  }
  trainer.step(19);
  CHECK(emulator::counts().captures - start.captures == 2);
  CHECK(emulator::counts().graph_launches - start.graph_launches == 18);
}

TEST_CASE("without NCCL, sums over the processes go through the host") {
  TwinProcess processes;
  detail::TensorSums<Cuda> sums(processes);
  const auto x = to_device<Cuda>(tensor({1, 2, 3}));
  sums.start(x.slice(0, 0, 1));
  sums.start(x.slice(0, 2, 3));
  sums.finish();
  CHECK_VALUES(x, 2, 2, 6);
}

TEST_CASE("without a kernel from cuBLASLt, biases and residuals are added apart") {
  const Values expected =
      TinyTrainer<float, Cpu>(tiny_gpt("gelu", "gpt2"), {.steps = 3, .optimizer = "sgd"}, false).run();
  emulator::settings().has_fused_products = false;
  CHECK_CLOSE((TinyTrainer<float, Cuda>(tiny_gpt("gelu", "gpt2"), {.steps = 3, .optimizer = "sgd"}, false).run()),
              expected, kTolerance<float>);
  emulator::settings().has_fused_products = true;
}

TEST_CASE("attention's memory grows linearly with the context") {
  const auto peak = [](Index context) {
    const auto x = zeros<float, Cuda>({1, 1, context, 4}).requires_grad();
    const Index before = Cuda::allocator().stats().in_use;
    Cuda::allocator().reset_peak();
    attention(x, x, x, {.causal = true}).backward(x.detach());
    return Cuda::allocator().stats().peak - before;
  };
  peak(1);
  CHECK(peak(1024) <= 4 * peak(256));
}

/// The bytes that training with `--batch auto` takes from the GPU: eager, recorded, and with a validation between.
template <Floating T>
Index bytes_to_train(const nn::GptConfig& config, train::Recipe recipe, Index limit) {
  recipe.batch = train::memory_need<T, Cuda>(nn::resolve<T, Cuda>(config), recipe)
                     .largest_batch(512, static_cast<double>(limit));
  nn::Gpt<T, Cuda> model(config, Rng{});
  model.set_recompute(recipe.recompute);
  auto optimizer = train::make_optimizer(model.parameters(), recipe);
  const auto ids = zeros<Index, Cuda>({recipe.batch, config.context});
  Replay<Cuda> update([&] {
    for (int pass = 0; pass < 2; ++pass) (model.loss(ids, ids) / 2).backward();
    optimizer.step();
    optimizer.zero_grad();
  });
  for (int step = 0; step < 3; ++step) {
    update();
    const nn::Inference inference(model);
    model.loss(ids, ids, {.reduce = Reduce::kNone});
  }
  const Index bytes = Cuda::allocator().stats().reserved;
  MESSAGE(fmt::format("{} in {} with {}{}: batch {}, {:.2f} GB", config.ffn, type_name<T>(), recipe.optimizer,
                      recipe.recompute ? ", recomputing" : "", recipe.batch, static_cast<double>(bytes) / 1e9));
  return bytes;
}

TEST_CASE("GPT-2 124M at context 1,024 trains within 8 GB") {
  constexpr Index kLimit = 7'500'000'000;  // The driver takes the rest.
  const Index usual = Cuda::allocator().limit();
  Cuda::synchronize();
  Cuda::allocator().set_limit(kLimit);
  emulator::settings().does_work = false;
  const nn::GptConfig gpt2{
      .arch = "gpt2", .vocab = 50257, .context = 1024, .layers = 12, .dim = 768, .ffn = "gelu"};
  for (const train::Recipe& recipe : {train::Recipe{.optimizer = "adamw"}, {}, {.recompute = true}}) {
    CHECK(bytes_to_train<bf16>(gpt2, recipe, kLimit) <= kLimit);
    Cuda::allocator().empty_cache();
    CHECK(bytes_to_train<float>(gpt2, recipe, kLimit) <= kLimit);
    Cuda::allocator().empty_cache();
  }
  emulator::settings().does_work = true;
  Cuda::allocator().set_limit(usual);
}

TEST_CASE("a full GPU gives an error with the sizes, and stays usable") {
  const auto usual = std::exchange(emulator::settings().memory_bytes, emulator::allocated_bytes() + 1'000'000);
  CHECK_FAILS((Tensor<float, Cuda>::empty({1 << 28})), "out of GPU memory: a tensor needs 1.1 GB");
  emulator::settings().memory_bytes = usual;
  CHECK(sum(ones<float, Cuda>({5})).item() == 5);
}

TEST_CASE("the apps say what a machine lacks") {
  const Workspace work;
  const auto train = [&](const char* machine, const char* flags) {
    return work.run(
        fmt::format("GRADUS_EMULATE={} {} --steps 1 --sample-tokens 0 {}", machine, Workspace::kTrain, flags));
  };
  CHECK(train("driver=0", "--device cuda").fails_with(2, "there is no NVIDIA driver"));
  const Outcome fallback = train("driver=0", "");
  CHECK(fallback.json()["device"] == "cpu");
  CHECK(fallback.fails_with(0, "Using the CPU"));
  CHECK(fallback.errors.rfind("Using the CPU") == fallback.errors.find("Using the CPU"));
  CHECK(train("architecture=61", "--device cuda")
            .fails_with(2, "the GPU is sm_61, and this program was built with CUDA"));
  CHECK(train("architecture=61", "--device cuda").fails_with(2, "for sm_70, sm_90"));
  CHECK(train("architecture=75", "").json()["dtype"] == "f32");
  CHECK(train("architecture=75", "--dtype bf16").fails_with(2, "use --dtype f32"));
  CHECK(train("memory=2000000000", "--batch 100000").fails_with(2, "--accumulate"));
}

}  // namespace
}  // namespace gradus::testing
