#include "cuda/trainer.hpp"
#include "support/user_rules.hpp"

namespace gradus::testing {
namespace {

/// The loss must fall, and a replay must give the eager bits. With a tolerance, both must follow the CPU.
template <Floating T>
void check_training(nn::GptConfig config, train::Recipe recipe, std::optional<double> tolerance) {
  INFO(fmt::format("{} with {} and {}", config.arch, config.ffn, recipe.optimizer));
  config.dropout = 0.1;
  recipe.steps = 20;
  TinyTrainer<T, Cuda> eager(config, recipe, false), replayed(config, recipe, true);
  const Values losses = eager.run();
  CHECK(losses.back() < 0.95 * losses[2]);  // Steps 19 and 1 see the same batch.
  if (tolerance) CHECK_CLOSE(losses, (TinyTrainer<T, Cpu>(config, recipe, false).run()), *tolerance);
  CHECK_SAME(replayed.run(), losses);
  CHECK_SAME(replayed.weights(), eager.weights());
  CHECK(replayed.is_recorded());
  CHECK_FALSE(eager.is_recorded());
}

TEST_CASE("20 steps of each feedforward variant in float") {
  check_training<float>(tiny_gpt("gelu", "gpt2"), {.accumulate = 2, .optimizer = "adamw"}, 1e-4);
  check_training<float>(with_modern_switches(tiny_gpt("relu2")), {.optimizer = "sgd"}, 1e-4);
  check_training<float>(with_modern_switches(tiny_gpt("swiglu")), {.optimizer = "adamw"}, 1e-4);
  check_training<float>(tiny_gpt("swiglu"), {.recompute = true, .optimizer = "adamw"}, 1e-4);
  check_training<float>(tiny_gpt(), {.optimizer = "adamw"}, 1e-4);
  check_training<float>(tiny_gpt("dsmfn:mask=learned:combine=sum"), {.recompute = true, .optimizer = "adamw"},
                        1e-4);
}

TEST_CASE("20 steps of DSMFN's other readings") {
  for (const char* ffn :
       {"dsmfn", kSoftDsmfn, kThinnedDsmfn, kTop1Dsmfn, kTop2Dsmfn, "dsmfn:mask=pruned:ramp_end=1"}) {
    auto config = tiny_gpt(ffn);
    config.layers = 1;
    check_training<float>(config, {.optimizer = "adamw"}, 1e-4);
  }
  check_training<bf16>(tiny_gpt(kTop1Dsmfn), {.lr = 0.01}, {});
}

TEST_CASE("20 steps of a user's optimiser in each form, and of packed documents") {
  const auto add = []<Device D>(D /*device*/) {
    optim::register_optimizer<float, D>("elementwise", ElementwiseAdam{});
    optim::register_optimizer<float, D>("on_tensors", TensorAdam{});
  };
  add(Cpu{});
  add(Cuda{});
  auto config = tiny_gpt();
  config.layers = 1;
  check_training<float>(config, {.optimizer = "elementwise", .document_separator = 3}, 1e-4);
  check_training<float>(config, {.optimizer = "on_tensors"}, 1e-4);
}

TEST_CASE("a sampled softmax gives the CPU's losses as its graph is recorded again") {
  const auto losses = []<Device D>(D /*device*/) {
    nn::GptConfig config = tiny_gpt("swiglu");
    config.vocab = 300;
    config.layers = 1;
    Rng rng{1};
    std::vector<std::uint16_t> ids(500);
    for (std::uint16_t& id : ids) id = static_cast<std::uint16_t>(rng.uniform() * 300);
    const data::Loader loader(
        data::TokenStream("ids", {nullptr, reinterpret_cast<const char*>(ids.data()), 500, 2}), 12, rng);
    train::Trainer<float, D> trainer(nn::Gpt<float, D>(config, Rng{1}),
                                     {.steps = 25, .batch = 6, .optimizer = "adamw", .sampled_classes = 64},
                                     loader);
    Values all;
    for (Index step = 0; step < 25; ++step) all.push_back(trainer.step(step).loss);
    return all;
  };
  CHECK_CLOSE(losses(Cuda{}), losses(Cpu{}), 1e-4);
}

TEST_CASE("a replayed step reports its own numbers") {
  nn::Scalars<float, Cuda> scalars;
  const auto x = ones<float, Cuda>({});
  Replay<Cuda> step([&] {
    scalars.collect([&] {
      x.copy_(x * 2);
      scalars.add("x", x);
      scalars.add("x", x + 1);
    });
  });
  for (const double expected : {2.5, 4.5, 8.5, 16.5}) {
    step();
    CHECK(scalars.means().at(0).second == expected);
  }
  CHECK(step.is_recorded());
}

TEST_CASE("20 steps of each feedforward variant in bf16") {
  for (const char* ffn : {"gelu", "relu2", "swiglu", "dsmfn:mask=random"}) {
    check_training<bf16>(tiny_gpt(ffn), {.optimizer = "sgd", .lr = 0.02}, kTolerance<bf16>);
  }
}

// Muon blows up the rounding in a gradient of low rank, and rounding can swap two units of a learned mask. So two
// devices drift apart over such a run, and Muon's rule is compared by itself.
TEST_CASE("20 steps of DSMFN in bf16 with Muon") { check_training<bf16>(tiny_gpt(), {.lr = 0.01}, {}); }

TEST_CASE("Muon moves wide and tall matrices as it does in double on the CPU") {
  const auto moved = []<std::floating_point P, Device D>(const Tensor<P, D>& weight) {
    Rng rng{1};
    optim::Optimizer<P, D> optimizer;
    optimizer.add_group({{"weight", weight.requires_grad()}}, optim::MuonOptions{.lr = 0.1, .neuron_beta2 = 0.9});
    for (int step = 0; step < 3; ++step) {
      weight.backward(to_device<D>(randn<P>(weight.shape(), rng)));
      optimizer.step();
      optimizer.zero_grad();
    }
    return values(weight);
  };
  for (const Shape& shape : {Shape{24, 56}, Shape{56, 24}}) {
    // Three products a round for five rounds, each rounded to bf16
    CHECK_CLOSE(moved(zeros<float, Cuda>(shape)), moved(zeros<double>(shape)), 15 * 0x1p-9);
  }
}

TEST_CASE("a batch of generated sequences takes the CPU's tokens") {
  const auto tokens = []<Device D>(D /*device*/) {
    nn::GptConfig wide = with_modern_switches(tiny_gpt("swiglu"));
    wide.context = 300;
    wide.window = 5;
    wide.dim = 128;
    wide.heads = 2;
    wide.kv_heads = 1;
    Values ids;
    for (const nn::GptConfig& config : {tiny_gpt(), wide}) {
      const nn::Gpt<float, D> model(config, Rng{1});
      const std::vector<std::vector<Index>> prompts{{1, 2, 3}, {4}, std::vector<Index>(config.context - 8, 7)};
      const nn::Sampling options{.top_k = 9, .top_p = 0.95, .repetition_penalty = 1.2, .most_tokens = 14};
      const auto generator = nn::Generator<float, D>(model, prompts, options, Rng{2}).run();
      for (Index row = 0; row < 3; ++row) std::ranges::copy(generator.tokens(row), std::back_inserter(ids));
    }
    return ids;
  };
  CHECK_SAME(tokens(Cuda{}), tokens(Cpu{}));
}

TEST_CASE("a replay skips a step that is not finite, and notices new weights and hooks") {
  TinyTrainer<bf16, Cuda> eager(tiny_gpt("swiglu"), {.steps = 3}, false),
      replayed(tiny_gpt("swiglu"), {.steps = 3}, true);
  int calls = 0;
  for (auto* trainer : {&eager, &replayed}) {
    trainer->run();
    const auto gain = trainer->model.parameter("norm.weight").detach();
    const Values before = trainer->weights();
    const auto saved = gain.clone();
    gain.fill_(kNan);
    CHECK_FALSE(trainer->step(0).was_applied);
    gain.copy_(saved);
    CHECK_SAME(trainer->weights(), before);

    const auto matrix = trainer->model.parameter("layers.0.mlp.down_proj.weight");
    matrix.detach().fill_(0.5);
    for (int step = 0; step < 3; ++step) trainer->step(0);
    matrix.register_hook([&](const Tensor<float, Cuda>& /*gradient*/) { ++calls; });
    for (int step = 0; step < 4; ++step) trainer->step(0);
  }
  CHECK(calls == 8);
  CHECK_SAME(replayed.weights(), eager.weights());
}

TEST_CASE("a step that needs the host is never recorded") {
  const auto x = zeros<float, Cuda>({3});
  Rng rng{1}, same{1};
  Replay<Cuda> draws([&] { x.copy_(rand<float, Cuda>({3}, rng)); }), reads([&] { x.fill_(x.at({0}) + 1); });
  for (int step = 0; step < 4; ++step) {
    draws();
    CHECK_SAME(x, rand({3}, same));
  }
  x.fill_(0);
  for (int step = 0; step < 4; ++step) reads();
  CHECK_VALUES(x, 4, 4, 4);
}

TEST_CASE("a graph's memory is its own") {
  const auto x = ones<float, Cuda>({100});
  Replay<Cuda> step([&] { x.copy_(x * 2 + x); });
  step();
  step();
  const std::array bystanders{full<float, Cuda>({100}, 7), full<float, Cuda>({100}, 7)};
  Cuda::allocator().empty_cache();
  step();
  CHECK(x.at({99}) == 27);
  for (const auto& bystander : bystanders) CHECK(sum(bystander).item() == 700);
}

}  // namespace
}  // namespace gradus::testing
