#include "exercises/11_flops/task.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/step.hpp"
#include "gradus/train/profiler.hpp"

namespace gradus::course {

namespace {

/// Adds up the bytes of the linear layers' operands and results.
struct Traffic : detail::Observer {
  void after_forward(const detail::OpCall& call, std::span<const detail::ErasedTensor> /*inputs*/,
                     detail::ErasedTensor& /*result*/) override {
    if (std::string_view(call.op) == "linear")
      bytes += 4 * (call.input_shapes[0].numel() + call.input_shapes[1].numel() + call.result_shape.numel());
  }

  Index bytes = 0;
};

/// Training steps of the library's model, as its profiler and its allocator see them.
struct Measured {
  explicit Measured(const Sizes& sizes, int steps = 1) {
    Rng rng{11};
    const Ids ids = randint(0, sizes.vocab, {sizes.batch, sizes.time}, rng);
    const Index before = Cpu::allocator().stats().in_use;
    const nn::Gpt<float> model({.vocab = sizes.vocab,
                                .context = sizes.time,
                                .layers = sizes.layers,
                                .dim = sizes.dim,
                                .hidden = sizes.hidden,
                                .ffn = "swiglu"},
                               rng);
    optim::AdamW<float> optimizer(model.parameters());
    model.loss(ids, ids).backward();
    optimizer.step();
    parameters = model.parameter_count();
    held = Cpu::allocator().stats().in_use - before;
    {
      const Traffic traffic;
      model.loss(ids, ids);
      moved = 3 * traffic.bytes;  // Each of backward's two products has the same three shapes.
    }
    const train::Profiler profiler(Cpu::synchronize);
    for (int done = 0; done < steps; ++done) model.loss(ids, ids).backward();
    for (const auto& row : profiler.rows()) {
      auto& part = parts[row.flops > 0 ? row.name.substr(0, row.name.find(' ')) : "other"];
      part.flops += row.flops / steps;
      part.seconds += row.seconds / steps;
    }
  }

  Index parameters, held, moved;
  std::map<std::string, train::Profiler::Row> parts;
};

/// `hints` go by the ratio of the student's count to the right one.
void expect_count(const char* what, Index yours, double expected,
                  const std::vector<std::pair<double, const char*>>& hints, double tolerance = 1e-9) {
  const auto has_ratio = [&](double ratio) {
    return std::abs(static_cast<double>(yours) / (expected * ratio) - 1) <= tolerance;
  };
  if (has_ratio(1)) return;
  for (const auto& [ratio, hint] : hints) expect(!has_ratio(ratio), hint);
  throw Hint{fmt::format("you count {}, and {} {:.0f}", yours, what, expected)};
}

void check_counts(const Sizes& sizes) {
  const Measured measured(sizes);
  const auto parameters = static_cast<double>(measured.parameters);
  const auto share = [&](Index count) { return static_cast<double>(count) / parameters; };
  const auto title = [&](const char* claim) {
    return fmt::format("with {} layers of {}, {}", sizes.layers, sizes.dim, claim);
  };
  step(title("parameter_count is the model's"), [&] {
    expect_count(
        "the model has", parameter_count(sizes), parameters,
        {{1 + share(sizes.vocab * sizes.dim), "you count the output layer, but it is the embedding itself"},
         {1 - share((2 * sizes.layers + 1) * sizes.dim), "you leave out the norms' gains"},
         {1 - share(sizes.dim), "there is one more norm, after the last block"},
         {1 - share(sizes.layers * sizes.dim * sizes.hidden), "SwiGLU has three matrices, and not two"}});
  });
  step(title("state_bytes is what the allocator holds"), [&] {
    expect_count("the allocator holds", state_bytes(sizes), static_cast<double>(measured.held),
                 {{0.75, "you are a quarter short: each weight has a gradient and two moments"},
                  {0.25, "each weight has a gradient and two moments, and all four take 4 bytes"}},
                 0.05);  // It rounds sizes up, and holds RoPE's table too.
  });
  step(title("the FLOPs are the profiler's"), [&] {
    const std::vector<std::pair<double, const char*>> hints{
        {1 / 3.0, "you count forward alone; backward has two products for each one in forward"},
        {2 / 3.0, "backward has two products for each one in forward: for the input, and for the weight"},
        {1 / 2.0, "you count half; a multiplication and an addition are two FLOPs, and attention has two products"},
        {2.0, "you count twice too many; in attention, the mask saves half"}};
    expect_count("in the blocks' matrices the profiler counts", linear_flops(sizes),
                 measured.parts.at("linear").flops, hints);
    expect_count("in attention the profiler counts", attention_flops(sizes), measured.parts.at("attention").flops,
                 hints);
    expect_count("in the output layer the profiler counts", head_flops(sizes),
                 measured.parts.at("linear_cross_entropy").flops, hints);
  });
  step(title("linear_bytes is what the products move"), [&] {
    expect_count("they move", linear_bytes(sizes), static_cast<double>(measured.moved),
                 {{1 / 3.0, "you count forward alone; each of backward's two products moves as much again"},
                  {1 / 4.0, "you count numbers; a float has 4 bytes"}});
  });
}

}  // namespace

void check_flops() {
  check_counts({.vocab = 512, .layers = 2, .dim = 64, .hidden = 256, .batch = 3, .time = 20});
  check_counts({.vocab = 256, .layers = 3, .dim = 128, .hidden = 192, .batch = 5, .time = 7});
}

void show_profile() {
  fmt::print(
      "\nThe matrices of 4 layers of 256, in your counts and this machine's "
      "time:\n{:>8}{:>10}{:>10}{:>14}{:>10}{:>10}\n",
      "Tokens", "MFLOP", "MB", "FLOPs a byte", "ms", "GFLOP/s");
  for (const Index time : {1, 8, 64, 512}) {
    const Sizes sizes{.vocab = 256, .layers = 4, .dim = 256, .hidden = 768, .batch = 1, .time = time};
    const auto flops = static_cast<double>(linear_flops(sizes)), bytes = static_cast<double>(linear_bytes(sizes));
    const double seconds = Measured(sizes, 2).parts.at("linear").seconds;
    fmt::print("{:8}{:10.0f}{:10.0f}{:14.1f}{:10.1f}{:10.0f}\n", time, flops / 1e6, bytes / 1e6, flops / bytes,
               seconds * 1e3, flops / seconds / 1e9);
  }
}

}  // namespace gradus::course
