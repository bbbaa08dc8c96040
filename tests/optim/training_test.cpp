#include <future>

#include "support/models.hpp"

namespace gradus::testing {
namespace {

/// A model with Muon and AdamW that learns to predict one batch.
template <Floating T>
struct Training {
  explicit Training(const nn::GptConfig& config, Index batch = 2)
      : model(config, Rng{1}),
        optimizer(model.parameters(), {.lr = 0.05}, {.lr = 0.02}),
        ids(random_ids({batch, config.context}, 1)),
        targets(random_ids({batch, config.context}, 2)) {}

  float step(nn::Progress progress) {
    model.on_step(progress);
    optimizer.zero_grad();
    const auto loss = model.loss(ids, targets);
    loss.backward();
    optimizer.clip_grad_norm(1);
    optimizer.step(loss);
    return loss.item();
  }

  nn::State<float> state() const {
    auto all = model.state();
    for (const auto& entry : optimizer.state()) all.push_back(entry);
    return all;
  }

  nn::Gpt<T> model;
  optim::Muon<float> optimizer;
  Tensor<Index> ids, targets;
};

TEST_CASE_TEMPLATE("a model learns one batch by heart", T, float, bf16) {
  Training<T> run(tiny_gpt());
  for (Index step = 0; step < 50; ++step) {
    run.optimizer.set_lr_factor(1 - static_cast<double>(step) / 50);  // At a constant rate, Muon never settles.
    run.step({step, 50});
  }
  CHECK_SAME(argmax(run.model(run.ids), -1), run.targets);
}

TEST_CASE_TEMPLATE("training gives the same bits on 1, 2 and 5 threads", T, float, bf16) {
  for (auto config : {tiny_gpt(), tiny_gpt("dsmfn:mask=soft:active=2:router=linear"), tiny_gpt("gelu", "gpt2")}) {
    // Large enough for the kernels to split their work.
    config.context = 135;
    config.layers = 1;
    config.dim = 88;
    config.hidden = 132;
    config.dropout = 0.1;
    const auto trained_on = [&](int count) {
      const ThreadCount threads(count);
      Training<T> run(config, 3);
      for (Index step = 0; step < 3; ++step) run.step({step, 3});  // DSMFN is dense, then masked, then compact.
      CHECK(run.optimizer.last_step_applied());
      return all_values(run.state());
    };
    const Values alone = trained_on(1);
    CHECK_SAME(trained_on(2), alone);
    CHECK_SAME(trained_on(5), alone);
  }
}

TEST_CASE("independent models train on a user's own threads as they do in turn") {
  const auto train_one = [](std::uint64_t seed) {
    nn::GptConfig config = tiny_gpt();
    config.dropout = 0.1;
    const nn::Gpt<bf16> model(config, Rng{seed});
    auto optimizer = train::make_optimizer(model.parameters(), {});
    for (Index step = 0; step < 4; ++step) {
      model.on_step({step, 4});
      const auto ids = random_ids({32, 12}, seed);  // Enough for the kernels to ask for the pool
      model.loss(ids, ids).backward();
      optimizer.step();
      optimizer.zero_grad();
    }
    return all_values(model.state());
  };
  const ThreadCount two(2);
  std::vector<std::future<Values>> results;
  for (std::uint64_t seed = 0; seed < 3; ++seed) results.push_back(std::async(std::launch::async, train_one, seed));
  for (std::uint64_t seed = 0; seed < 3; ++seed) CHECK_SAME(results[seed].get(), train_one(seed));
}

TEST_CASE_TEMPLATE("the state is all that a run needs to go on exactly", T, float, bf16) {
  auto config = tiny_gpt();
  config.dropout = 0.1;
  for (const Index stop : {2, 5}) {  // Before and after the mask freezes
    Training<T> unbroken(config), resumed(config);
    for (Index step = 0; step < stop; ++step) unbroken.step({step, 7});
    const auto from = unbroken.state(), to = resumed.state();
    for (std::size_t i = 0; i < to.size(); ++i) {
      std::visit([&]<class X>(const X& target) { target.detach().copy_(std::get<X>(from[i].value).detach()); },
                 to[i].value);
    }
    for (Index step = stop; step < 7; ++step) CHECK(resumed.step({step, 7}) == unbroken.step({step, 7}));
    CHECK_SAME(all_values(to), all_values(from));
  }
}

TEST_CASE_TEMPLATE("after the first steps, a step takes no new memory", T, float, bf16) {
  for (const Index first : {200, 700}) {  // While the mask learns, and once it is frozen
    Training<T> run(tiny_gpt());
    for (Index step = first; step < first + 2; ++step) run.step({step, 1000});
    const MemoryStats before = Cpu::allocator().stats();
    Cpu::allocator().empty_cache();  // Other tests' blocks would hide a need.
    run.step({first + 2, 1000});
    const Index blocks = Cpu::allocator().stats().new_blocks;
    for (Index step = first + 3; step < first + 8; ++step) run.step({step, 1000});
    CHECK(Cpu::allocator().stats().new_blocks == blocks);
    CHECK(Cpu::allocator().stats().in_use == before.in_use);
  }
}

TEST_CASE("a step with a NaN or an infinity changes nothing, and the next one works") {
  Training<bf16> run(tiny_gpt());
  run.step({0, 100});
  const Values before = all_values(run.state()), logits = values(run.model(run.ids));
  for (const double poison : {kNan, kInf}) {
    for (const bool in_loss : {false, true}) {
      run.optimizer.zero_grad();
      run.model.loss(run.ids, run.targets).backward();
      if (!in_loss) run.model.parameter("layers.1.mlp.up_proj.weight").grad()[3][5].fill_(poison);
      run.optimizer.step(full({}, in_loss ? poison : 1));
      CHECK_FALSE(run.optimizer.last_step_applied());
      CHECK_SAME(all_values(run.state()), before);
      CHECK_SAME(run.model(run.ids), logits);
    }
  }
  run.step({1, 100});
  CHECK(run.optimizer.last_step_applied());
  CHECK(all_values(run.state()) != before);
}

TEST_CASE("a bf16 layer's weights decay by steps far below bf16's precision") {
  const nn::Linear<bf16> layer(ones({1, 1}), {}, Rng{});
  optim::AdamW optimizer(layer.parameters(), {.lr = 1e-3, .weight_decay = 1e-2});
  for (int step = 0; step < 400; ++step) {
    optimizer.zero_grad();
    layer(zeros<bf16>({1})).backward();
    optimizer.step();
  }
  CHECK_CLOSE(layer.weight, std::pow(1 - 1e-5, 400), 400 * 0x1p-24);
  CHECK_VALUES(layer(ones<bf16>({1})), 1 - 0x1p-8);  // The bf16 copy has followed.
}

}  // namespace
}  // namespace gradus::testing
