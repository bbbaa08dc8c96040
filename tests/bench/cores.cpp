// Bounds a training step's speed-up on more cores than this machine has. It divides each loop as so many threads
// would, times the tasks one by one, and deals them out. Memory's bandwidth is taken as unlimited.

#include <map>
#include <queue>

#include "gradus/core/stopwatch.hpp"
#include "gradus/gradus.hpp"
#include "gradus/train/trainer.hpp"

namespace {

using namespace gradus;

constexpr double kSecondsInBarrier = 2e-6;

struct Work {
  double serial = 0, in_tasks = 0, dealt = 0, loops = 0, tasks = 0;  // `dealt` is the tasks' time on all cores.

  double bound() const { return serial + dealt + loops * kSecondsInBarrier; }
  void add(const Work& other) {
    *this = {serial + other.serial, in_tasks + other.in_tasks, dealt + other.dealt, loops + other.loops,
             tasks + other.tasks};
  }
};

class Counter : detail::Observer {
 public:
  Counter() { cpu::detail::ThreadPool::instance().stand_in = run_loop; }
  Counter(const Counter&) = delete;
  Counter& operator=(const Counter&) = delete;
  ~Counter() override { cpu::detail::ThreadPool::instance().stand_in = nullptr; }

  void lap(const std::string& name) {
    pending.serial = clock_.seconds() - in_loops;
    by_op[name].add(std::exchange(pending, {}));
    in_loops = 0;
    clock_ = {};
  }

  std::map<std::string, Work> by_op;

 private:
  static bool run_loop(Index count, cpu::detail::Task task) {
    const detail::Stopwatch whole;
    std::priority_queue<double, std::vector<double>, std::greater<>> ends(
        std::greater<>{}, std::vector<double>(static_cast<std::size_t>(cpu::threads())));
    double last = 0;
    for (Index index = 0; index < count; ++index) {
      const detail::Stopwatch clock;
      task(index);
      const double seconds = clock.seconds(), end = ends.top() + seconds;
      ends.pop();
      ends.push(end);
      last = std::max(last, end);
      pending.in_tasks += seconds;
    }
    pending.add({0, 0, last, 1, static_cast<double>(count)});
    in_loops += whole.seconds();
    return true;
  }

  void after_forward(const detail::OpCall& call, std::span<const detail::ErasedTensor> inputs,
                     detail::ErasedTensor& result) override {
    if (inputs.empty() || inputs.front().storage != result.storage) lap(call.op);
  }
  void after_backward(const detail::OpCall& call, const detail::Node& /*node*/) override {
    lap(std::string(call.op) + " backward");
  }

  static inline Work pending;
  static inline double in_loops = 0;
  detail::Stopwatch clock_;
};

/// Of three steps, each op's quickest.
std::map<std::string, Work> count_step(train::Trainer<float>& trainer, int cores) {
  cpu::set_threads(cores);
  std::map<std::string, Work> best;
  for (int step = 0; step < 3; ++step) {
    Counter counter;
    trainer.step(0);
    counter.lap("optimizer");
    for (const auto& [name, work] : counter.by_op) {
      if (step == 0 || work.bound() < best[name].bound()) best[name] = work;
    }
  }
  return best;
}

void report(const char* name, const nn::GptConfig& config, Index batch) {
  Rng rng{0};
  const auto ids = randint(0, config.vocab, {batch, config.context + 1}, rng);
  train::Trainer<float> trainer(
      nn::Gpt<float>(config, rng), {.batch = batch, .optimizer = "adamw", .lr = 1e-4},
      [&](Index /*first*/, Index /*count*/) {
        return data::Batch<Cpu>{ids.slice(1, 0, config.context), ids.slice(1, 1, config.context + 1)};
      });
  double alone = 0;
  for (const auto& entry : count_step(trainer, 1)) alone += entry.second.serial;
  for (const int cores : {2, 16, 64}) {
    const auto by_op = count_step(trainer, cores);
    Work all;
    for (const auto& entry : by_op) all.add(entry.second);
    fmt::print(
        "{} on {} cores: at most {:.1f} times one core's speed; {:.0f} loops, {:.2f} ms serial, {:.1f} ms in all\n",
        name, cores, alone / all.bound(), all.loops, 1e3 * all.serial, 1e3 * all.bound());
    for (const auto& [op, work] : by_op) {
      if (cores != 16 || work.bound() < all.bound() / 100) continue;
      fmt::print(
          "  {:<32}{:>8.2f} ms, of which {:.2f} serial; {:.0f} loops of {:.0f} tasks keep {:.1f} cores busy\n", op,
          1e3 * work.bound(), 1e3 * work.serial, work.loops, work.tasks / std::max(work.loops, 1.0),
          (work.serial + work.in_tasks) / work.bound());
    }
  }
}

}  // namespace

int main() {
  report("tiny",
         {.arch = "gpt2",
          .vocab = 65,
          .context = 64,
          .layers = 4,
          .dim = 128,
          .heads = 4,
          .hidden = 512,
          .ffn = "gelu"},
         12);
  report("small",
         {.vocab = 8192, .context = 256, .layers = 6, .dim = 256, .heads = 4, .hidden = 768, .ffn = "swiglu"}, 8);
  report("gpt2-124m",
         {.arch = "gpt2",
          .vocab = 50257,
          .context = 64,
          .layers = 12,
          .dim = 768,
          .heads = 12,
          .hidden = 3072,
          .ffn = "gelu"},
         4);
}
