// Counts one training step of a 124M model in bf16 on the emulator, and estimates from that its time on an H100.
//
//   roofline gpt2|swiglu|dsmfn|dsmfn-frozen [deterministic|fastest|unfused [BLOCKS]]
//
// The second word chooses the attention kernel. BLOCKS is how many blocks of each kernel are run.

#include "cuda/roofline/traffic.hpp"
#include "gradus/gradus.hpp"
#include "gradus/train/recipe.hpp"

namespace {

using namespace gradus;
using emulator::Launch;

constexpr Index kBatch = 64, kContext = 1024, kVocab = 50257;

/// FLOP/s, bytes/s and seconds.
struct Rates {
  double product_flops, attention_flops, bandwidth, launch;

  double seconds(const Launch& call) const {
    const double flops = call.name.starts_with("cuDNN") ? attention_flops : product_flops;
    return launch + std::max(call.flops / flops, call.bytes / bandwidth);
  }
};

constexpr Rates kPeak{989e12, 989e12, 3.35e12, 0};         // The data sheet of the H100 SXM
constexpr Rates kSustained{650e12, 350e12, 2.8e12, 2e-6};  // Assumed, not measured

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
  auto optimizer = train::make_optimizer(model.parameters(), {.optimizer = "adamw"});
  Rng rng{2};
  const auto ids = to_device<Cuda>(randint(0, kVocab, {kBatch, kContext}, rng));
  counter.sampled_blocks = sampled_blocks;
  model.on_step({name == "dsmfn-frozen" ? 9 : 0, 10});

  const auto launches_of = [&](detail::FunctionRef<> work) {
    Cuda::synchronize();
    counter.launches.clear();
    work();
    Cuda::synchronize();
    return counter.launches;
  };
  std::vector<Launch> step;
  for (const unsigned blocks : {1U, sampled_blocks}) {  // The first step also fills caches and makes plans.
    counter.sampled_blocks = blocks;
    step = launches_of([&] { model.loss(ids, ids).backward(); });
    for (const auto& parameter : model.parameters()) {  // Most blocks did not run, and a NaN would skip the update.
      if (parameter.value.needs_grad()) parameter.value.set_grad(ones_like(parameter.value));
    }
    const auto update = launches_of([&] {
      optimizer.clip_grad_norm(1);
      optimizer.step();
      optimizer.zero_grad();
    });
    step.insert(step.end(), update.begin(), update.end());
  }
  return step;
}

struct Total {
  Index launches = 0;
  double flops = 0, bytes = 0, peak_seconds = 0, sustained_seconds = 0;

  void add(const Launch& call) {
    ++launches;
    flops += call.flops;
    bytes += call.bytes;
    peak_seconds += kPeak.seconds(call);
    sustained_seconds += kSustained.seconds(call);
  }

  void print(const std::string& name) const {
    fmt::print("{:8} {:8.2f} {:8.3f} {:8.2f} {:12.2f}  {}\n", launches, flops / 1e12, bytes / 1e9,
               peak_seconds * 1e3, sustained_seconds * 1e3, name);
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
  std::ranges::sort(rows, std::greater{}, [](const auto& row) { return row.second.sustained_seconds; });
  fmt::print("launches    TFLOP       GB  peak ms sustained ms  kernel\n");
  for (const auto& [name, total] : rows) total.print(name);
  all.print("all");
  fmt::print("Estimated tokens/s on an H100: {:.0f} at peak rates, {:.0f} at sustained rates\n",
             kBatch * kContext / all.peak_seconds, kBatch * kContext / all.sustained_seconds);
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
