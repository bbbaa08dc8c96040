// Counts one training step of a 124M model in bf16 on the emulator: its launches, FLOPs and bytes.
//
//   roofline gpt2|swiglu|dsmfn|dsmfn-frozen [deterministic|fastest|unfused [BLOCKS]]
//
// The second word chooses the attention kernel. BLOCKS is how many blocks of each kernel are run.

#include "cuda/roofline/traffic.hpp"
#include "gradus/gradus.hpp"
#include "gradus/train/trainer.hpp"

namespace {

using namespace gradus;
using emulator::Launch;

constexpr Index kBatch = 64, kContext = 1024, kVocab = 50257;

std::vector<Launch> count_step(const std::string& name, unsigned sampled_blocks) {
  static emulator::TrafficCounter counter;
  emulator::settings().memory_bytes = std::int64_t{80} << 30;
  emulator::observer = &counter;
  cuda::detail::attention_state().checks_plans = false;
  cuda::on_attention_fallback(
      [](const std::string& reason) { fail("roofline", "attention is not fused: {}", reason); });
  const bool is_gpt2 = name == "gpt2";
  const nn::Gpt<bf16, Cuda> model(
      {.arch = is_gpt2 ? "gpt2" : "llama",
       .vocab = kVocab,
       .context = kContext,
       .layers = 12,
       .dim = 768,
       .heads = 12,
       .hidden = is_gpt2 ? 3072 : 2048,
       .ffn = is_gpt2 ? "gelu" : (name == "swiglu" ? "swiglu" : "dsmfn:mask=learned:router_stats=input")},
      nn::Init::blank());
  Rng rng{2};
  const auto ids = to_device<Cuda>(randint(0, kVocab, {kBatch, kContext}, rng));
  const auto batches = [&](Index /*first*/, Index /*count*/) { return data::Batch<Cuda>{ids, ids}; };
  train::Trainer<bf16, Cuda> trainer(model, {.steps = 10, .batch = kBatch, .optimizer = "adamw"}, batches,
                                     {.may_record = false});
  // Most blocks do not run, so the loss may be a NaN, which would skip the update. Keep the plan of an empty step.
  trainer.optimizer.step();
  Cuda::synchronize();
  counter.idle_kernel = "PlanStep";
  for (const unsigned blocks : {8U, sampled_blocks}) {  // The first step also fills caches and makes plans.
    Cuda::synchronize();
    counter.sampled_blocks = blocks;
    counter.launches.clear();
    require(trainer.step(name == "dsmfn-frozen" ? 9 : 0).was_applied, "roofline",
            "the update was skipped, and so not counted");
  }
  return counter.launches;
}

struct Total {
  Index launches = 0;
  double flops = 0, bytes = 0;

  void add(const Launch& call) {
    ++launches;
    flops += call.flops;
    bytes += call.bytes;
  }

  void print(const std::string& name) const {
    fmt::print("{:8} {:8.2f} {:8.3f}  {}\n", launches, flops / 1e12, bytes / 1e9, name);
  }
};

void report(const std::vector<Launch>& step) {
  std::map<std::string, Total> by_name;
  Total all;
  for (const Launch& call : step) {
    by_name[call.name].add(call);
    all.add(call);
  }
  std::vector<std::pair<std::string, Total>> rows(by_name.begin(), by_name.end());
  std::ranges::sort(rows, std::greater{}, [](const auto& row) { return row.second.bytes; });
  fmt::print("launches    TFLOP       GB  kernel\n");
  for (const auto& [name, total] : rows) total.print(name);
  all.print("all");
}

}  // namespace

int main(int argc, char** argv) {
  using cuda::AttentionKernel;
  const std::map<std::string, AttentionKernel> kernels{{"deterministic", AttentionKernel::kDeterministic},
                                                       {"fastest", AttentionKernel::kFastest},
                                                       {"unfused", AttentionKernel::kUnfused}};
  const std::string name = argc > 1 ? argv[1] : "", attention = argc > 2 ? argv[2] : "deterministic";
  const long blocks =
      argc > 3 ? std::strtol(argv[3], nullptr, 10) : 8;  // The small kernels that steer a step have fewer.
  const bool is_known = name == "gpt2" || name == "swiglu" || name == "dsmfn" || name == "dsmfn-frozen";
  if (!is_known || !kernels.contains(attention) || argc > 4 || blocks < 8 || blocks > 1 << 20) {
    fmt::print(stderr,
               "usage: roofline gpt2|swiglu|dsmfn|dsmfn-frozen [deterministic|fastest|unfused [BLOCKS, from 8]]\n");
    return 2;
  }
  cuda::set_attention_kernel(kernels.at(attention));
  report(count_step(name, static_cast<unsigned>(blocks)));
}
