#include "gradus/io/safetensors.hpp"
#include "support/files.hpp"
#include "support/user_rules.hpp"

namespace gradus::testing {
namespace {

TEST_CASE_TEMPLATE("a user's rule is scheduled, clipped, skipped and saved as a built-in one is", Rule,
                   ElementwiseAdam, TensorAdam) {
  const TempFolder folder;
  const auto run = [&](const auto& rule) {
    Rng rng{1};
    const auto matrix = randn<double>({70, 130}, rng).requires_grad(), bias = zeros<double>({3}).requires_grad();
    for (int step = 0; step < 5; ++step) {
      optim::Optimizer<double> optimizer;
      optimizer.add_group({{"matrix", matrix}, {"bias", bias}}, rule);
      if (step > 0) io::load(optimizer, folder / "state.safetensors");
      matrix.set_grad(randn<double>(matrix.shape(), rng) * (step + 1));
      bias.set_grad(full<double>({3}, step == 2 ? kNan : step - 1.5));
      optimizer.set_lr_factor(1 - 0.1 * step);
      optimizer.clip_grad_norm(150);
      optimizer.step();
      CHECK(optimizer.last_step_applied() == (step != 2));
      io::save(optimizer, folder / "state.safetensors");
    }
    return cat({matrix.flatten(), bias});
  };
  CHECK_CLOSE(run(Rule{.lr = 0.1}), run(optim::AdamWOptions{.lr = 0.1, .weight_decay = 0.1}), kTolerance<double>);
}

TEST_CASE("a recipe finds a registered rule, and its defaults") {
  optim::register_optimizer<double, Cpu>("own_adam", ElementwiseAdam{.lr = 0.25});
  const auto weight = ones<double>({1}).requires_grad();
  auto optimizer = train::make_optimizer<double, Cpu>({{"weight", weight, nn::Role::kMatrix}},
                                                      {.optimizer = "own_adam", .weight_decay = 2});
  sum(weight).backward();
  optimizer.step();
  CHECK_CLOSE(weight, 1 - 0.25 * (2 + 1 / (1 + 1e-8)), kTolerance<double>);
  CHECK_FAILS((train::make_optimizer<float, Cpu>({}, {.optimizer = "own_adam"})), "registered for this type");
  CHECK_FAILS((optim::register_optimizer<double, Cpu>("sgd", ElementwiseAdam{})), "built-in");
}

}  // namespace
}  // namespace gradus::testing
