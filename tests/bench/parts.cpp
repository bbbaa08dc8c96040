// The figures that are not whole training steps: DSMFN's cost, generation, threads, sliding windows and overhead.

#include "bench/machine_limits.hpp"
#include "common/instances/models.hpp"

namespace {

using namespace gradus;

/// The median over `rounds` of first's time over second's. They take turns, so that drift cancels.
double time_ratio(int rounds, detail::FunctionRef<> first, detail::FunctionRef<> second) {
  std::vector<double> ratios;
  for (int round = -2; round < rounds; ++round) {
    const double ratio = apps::best_seconds(0, first) / apps::best_seconds(0, second);
    if (round >= 0) ratios.push_back(ratio);
  }
  std::sort(ratios.begin(), ratios.end());
  return ratios[ratios.size() / 2];
}

/// The model of `bench small-swiglu` or `small-dsmfn`.
template <Floating T>
struct Small {
  explicit Small(const char* ffn, Index batch = 8, Index context = 256)
      : model({.vocab = 8192, .context = context, .layers = 6, .dim = 256, .heads = 4, .hidden = 768, .ffn = ffn},
              rng),
        ids(randint(0, 8192, {batch, context}, rng)) {}

  void step() {
    model.on_step({59, 100});
    model.loss(ids, ids).backward();
    optimizer.clip_grad_norm(1);
    optimizer.step();
    optimizer.zero_grad();
  }

  void run_layer() {
    nn::Ffn<T>& layer = *model.blocks().front().ffn.layer;
    layer(x).backward(x.detach());
    layer.zero_grad();
    x.zero_grad();
  }

  Rng rng;
  nn::Gpt<T> model;
  Tensor<Index> ids;
  Tensor<T> x = randn<T>({2048, 256}, rng).requires_grad();
  optim::Optimizer<float> optimizer = train::make_optimizer(model.parameters(), {.optimizer = "adamw", .lr = 1e-4});
};

template <Floating T>
void dsmfn() {
  Small<T> ours("dsmfn:mask=learned:router_stats=input"), plain("swiglu");
  const double learning = time_ratio(
      15, [&] { ours.step(); }, [&] { plain.step(); });
  ours.model.on_step({99, 100});
  const double frozen = time_ratio(
      51, [&] { ours.run_layer(); }, [&] { plain.run_layer(); });
  fmt::print(
      "{}: DSMFN takes {:.3f} of SwiGLU's time for a step while its mask learns, and {:.3f} for the layer once "
      "frozen\n",
      type_name<T>(), learning, frozen);
}

template <Floating T>
void generation() {
  const nn::Gpt<T> model({.arch = "gpt2", .vocab = 50257, .context = 1024, .layers = 12, .dim = 768, .ffn = "gelu"},
                         Rng{});
  model.eval();
  const Index read = model.parameter_count() - model.parameter("embed_positions.weight").numel();
  std::vector<std::array<double, 3>> rounds;  // The bandwidth drifts, so the two take turns.
  for (int round = 0; round < 9; ++round) {
    const double seconds = apps::best_seconds(0.3, [&] {
      nn::Generator<T> generator(model, {0}, {.temperature = 0});
      for (int token = 0; token < 8; ++token) generator.next();
    });
    const double rate = 8e-9 * static_cast<double>(read) * sizeof(T) / seconds, limit = apps::read_bandwidth(0.3);
    rounds.push_back({rate / limit, 8 / seconds, limit});
  }
  std::sort(rounds.begin(), rounds.end());
  const auto [share, tokens, limit] = rounds[rounds.size() / 2];
  fmt::print("{}: GPT-2 generates {:.0f} tokens/s, at {:.0f}% of {:.1f} GB/s (rounds from {:.0f} to {:.0f}%)\n",
             type_name<T>(), tokens, 100 * share, limit, 100 * rounds.front()[0], 100 * rounds.back()[0]);
}

template <Floating T>
void threads() {
  Small<T> small("dsmfn");
  const auto step_on = [&](int count) {
    cpu::set_threads(count);
    small.step();
  };
  const int usual = cpu::threads();
  fmt::print("{}: two threads are {:.2f} times one\n", type_name<T>(),
             time_ratio(
                 7, [&] { step_on(1); }, [&] { step_on(2); }));
  cpu::set_threads(usual);
}

template <Floating T>
void sliding_window() {
  Rng rng;
  const auto x = randn<T>({3, 1, 4, 8192, 64}, rng);  // q, k and v: [batch, heads, context, head_dim]
  const auto attend = [&](Index window) {
    const auto q = x[0].detach().requires_grad(), k = x[1].detach().requires_grad(),
               v = x[2].detach().requires_grad();
    attention(q, k, v, {.causal = true, .window = window}).backward(x[0]);
  };
  const auto megabytes = [&](Index window) {
    Cpu::allocator().reset_peak();
    attend(window);
    return 1e-6 * static_cast<double>(Cpu::allocator().stats().peak - Cpu::allocator().stats().in_use);
  };
  const double speed = time_ratio(
      9, [&] { attend(0); }, [&] { attend(256); });
  fmt::print(
      "{}: at context 8,192, a window of 256 is {:.1f} times as fast as full attention, in {:.0f} MB for {:.0f}\n",
      type_name<T>(), speed, megabytes(256), megabytes(0));
}

void scalar_op() {
  constexpr int kOps = 1000;
  const auto x = ones({}).requires_grad();
  const double seconds = apps::best_seconds(0.5, [&] {
    auto y = x;
    for (int op = 0; op < kOps; ++op) y = y * x;
    y.backward();
  });
  fmt::print("A product of two scalars, with its backward, takes {:.2f} µs\n", 1e6 * seconds / kOps);
}

}  // namespace

int main(int argc, char** argv) {
  const auto wanted = [&](std::string_view part) {
    return argc == 1 || std::count(argv + 1, argv + argc, part) > 0;
  };
  if (wanted("scalar")) scalar_op();
  const auto in_type = [&]<Floating T>() {
    if (wanted("dsmfn")) dsmfn<T>();
    if (wanted("threads")) threads<T>();
    if (wanted("window")) sliding_window<T>();
    if (wanted("generation")) generation<T>();
  };
  in_type.operator()<float>();
  in_type.operator()<bf16>();
}
