// Times whole training steps on random tokens: forward, backward, clipping and AdamW.

#include <algorithm>

#include "bench/machine_limits.hpp"
#include "common/cli/dispatch.hpp"
#include "gradus/train/profiler.hpp"

namespace {

using namespace gradus;

struct Workload {
  const char *name, *arch, *ffn;
  Index layers, dim, heads, hidden, vocab, batch, context;
};

// DSMFN's costliest form, as tests/bench/torch_dsmfn.py has it
constexpr const char* kLearningDsmfn = "dsmfn:mask=learned:router_stats=input";

// tests/bench/torch_step.py has the same table.
constexpr std::array kWorkloads{
    Workload{"tiny", "gpt2", "gelu", 4, 128, 4, 512, 65, 12, 64},
    Workload{"small-swiglu", "llama", "swiglu", 6, 256, 4, 768, 8192, 8, 256},
    Workload{"small-dsmfn", "llama", kLearningDsmfn, 6, 256, 4, 768, 8192, 8, 256},
    Workload{"long", "llama", "swiglu", 4, 256, 4, 768, 8192, 1, 2048},
    Workload{"gpt2-124m", "gpt2", "gelu", 12, 768, 12, 3072, 50257, 4, 64},
    Workload{"gpu-gpt2-124m", "gpt2", "gelu", 12, 768, 12, 3072, 50257, 64, 1024},
    Workload{"gpu-swiglu-124m", "llama", "swiglu", 12, 768, 12, 2048, 50257, 64, 1024},
    Workload{"gpu-dsmfn-124m", "llama", kLearningDsmfn, 12, 768, 12, 2048, 50257, 64, 1024},
};

template <Floating T, Device D>
void bench(const Workload& w, double seconds, bool profiles, const apps::CommonFlags& common) {
  Rng rng{static_cast<std::uint64_t>(common.seed)};
  const nn::Gpt<T, D> model({.arch = w.arch,
                             .vocab = w.vocab,
                             .context = w.context,
                             .layers = w.layers,
                             .dim = w.dim,
                             .heads = w.heads,
                             .hidden = w.hidden,
                             .ffn = w.ffn},
                            rng);
  const auto random_tokens = [&](Index /*first*/, Index count) {
    const auto ids = randint<D>(0, w.vocab, {count, w.context + 1}, rng);
    return data::Batch<D>{ids.slice(1, 0, w.context), ids.slice(1, 1, w.context + 1)};
  };
  // At 59% of a run DSMFN costs most: its mask is at its density and still learning. The run is too long to leave
  // that.
  constexpr Index kSteps = 100'000'000'000;
  Index step = kSteps / 100 * 59;
  train::Trainer<T, D> trainer(
      model, {.steps = kSteps, .batch = w.batch, .optimizer = "adamw", .lr = 1e-4, .warmup = 0, .decay = "none"},
      random_tokens);
  const auto timed_step = [&] {
    const apps::Stopwatch clock;
    if (!trainer.step(step++).was_applied)
      throw apps::Failure("a step gave a loss or a gradient that is not finite");
    return clock.seconds();
  };
  for (int warm_up = 0; warm_up < 3; ++warm_up) timed_step();
  std::vector<double> times, peaks;
  for (const apps::Stopwatch clock; clock.seconds() < seconds || times.size() < 5;) {
    times.push_back(timed_step());
    // In turns, since a shared host slows both alike.
    if (D::kIsHost) peaks.push_back(apps::peak_gflops<T>(0));
  }
  std::sort(peaks.begin(), peaks.end());
  std::sort(times.begin(), times.end());

  if (profiles) {
    train::Profiler profiler(D::synchronize);
    for (std::size_t step = 0; step < times.size(); ++step) {
      timed_step();
      profiler.lap("optimizer");
    }
    apps::note(profiler.table(std::ssize(times)));
  }

  const Index parameters = model.parameter_count(), peak_mb = detail::peak_resident_bytes() >> 20;
  const double tokens_per_s = static_cast<double>(w.batch * w.context) / times[times.size() / 2];
  const double gflops = tokens_per_s * static_cast<double>(6 * parameters + 6 * w.layers * w.dim * w.context) / 1e9;
  if (common.json) {
    apps::print_json({{"workload", w.name},
                      {"device", D::kName},
                      {"dtype", type_name<T>()},
                      {"threads", cpu::threads()},
                      {"isa", GRADUS_ISA},
                      {"parameters", parameters},
                      {"tokens_per_s", tokens_per_s},
                      {"gflops", gflops},
                      {"peak_gflops", peaks.empty() ? apps::Json() : apps::Json(peaks[peaks.size() / 2])},
                      {"peak_rss_mb", peak_mb},
                      {"device_mb", D::allocator().stats().reserved >> 20}});
  } else {
    apps::print(fmt::format("{} in {} on {}: {:.0f} tokens/s, {:.0f} GFLOP/s, {} MB at most, {} parameters\n",
                            w.name, type_name<T>(), D::kName, tokens_per_s, gflops, peak_mb,
                            apps::count_text(static_cast<double>(parameters))));
  }
}

void report_limits(apps::CommonFlags& common, double seconds) {
  common.device = "cpu";
  common.resolve(apps::find_gpu);
  const double f32 = apps::peak_gflops<float>(seconds / 4), half = apps::peak_gflops<bf16>(seconds / 4);
  const double bandwidth = apps::read_bandwidth(seconds / 4);
  if (common.json) {
    apps::print_json({{"f32_gflops", f32},
                      {"bf16_gflops", half},
                      {"read_gb_per_s", bandwidth},
                      {"threads", cpu::threads()},
                      {"isa", GRADUS_ISA}});
  } else {
    apps::print(
        fmt::format("{} threads with {}: {:.0f} GFLOP/s in f32, {:.0f} in bf16, and {:.1f} GB/s from memory\n",
                    cpu::threads(), GRADUS_ISA, f32, half, bandwidth));
  }
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("bench", [&] {
    apps::CommonFlags common;
    std::string name, names;
    double seconds = 8;
    bool profiles = false;
    for (const Workload& workload : kWorkloads) names += (names.empty() ? "" : ", ") + std::string(workload.name);
    apps::Flags flags("bench", "Time training steps on random tokens.", "  bench small-dsmfn --dtype f32 --json");
    flags.add("WORKLOAD", &name, names + "; or peak, for the CPU's limits");
    common.declare(flags);
    flags.add("seconds", &seconds, "How long to measure; the median step counts");
    flags.add("profile", &profiles, "Also show the time and GFLOP/s of each op");
    flags.parse(argc, argv);
    if (name == "peak" && common.device == "cuda") flags.note_unused({"device"}, "on peak, which measures the CPU");
    if (name == "peak") flags.note_unused({"dtype", "profile", "memory-limit", "seed"}, "on peak");
    if (name == "peak") return report_limits(common, seconds);

    const auto* workload =
        std::find_if(kWorkloads.begin(), kWorkloads.end(), [&](const Workload& w) { return w.name == name; });
    require(workload != kWorkloads.end(), "flags", "the workload must be one of {}; got '{}'", names, name);
    apps::dispatch(common, [&]<Floating T, Device D>() { bench<T, D>(*workload, seconds, profiles, common); });
  });
}
