#include "gradus/train/session.hpp"

#include "gradus/check/gradcheck.hpp"
#include "gradus/train/divergence.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "support/twin_process.hpp"

namespace gradus::testing {
namespace {

/// y = w·x with dropout on x, fitted to y = 3x. It is no Gpt, and has none of its hooks.
struct Slope : nn::Module<float> {
  explicit Slope(double dropout) : noise(dropout, nn::Init(Rng{1}) / "noise") { add(noise); }
  Tensor<float> loss(const Tensor<float>& x, const Tensor<float>& y) const { return mse_loss(noise(x) * w, y); }

  Tensor<float> w = add_parameter({"w", zeros({1})});
  nn::Dropout<float> noise;
};

/// Example n is x = 1 + n mod 4.
data::Batch<Cpu, float, float> line_examples(Index first, Index count) {
  Values x;
  for (Index n = first; n < first + count; ++n) x.push_back(static_cast<double>(1 + n % 4));
  return {tensor(x), tensor(x) * 3};
}

const train::Recipe kPlainSgd{.steps = 9,
                              .batch = 2,
                              .accumulate = 2,
                              .optimizer = "sgd",
                              .lr = 0.01,
                              .momentum = 0,
                              .clip = 0,
                              .decay = "none"};

train::Score score_of(const Slope& model) { return {std::abs(model.w.item() - 3), 1}; }

TEST_CASE("a trainer takes any module with a loss, and follows gradient descent's closed form") {
  train::Trainer trainer(Slope(0), kPlainSgd, line_examples);
  for (Index step = 0; step < 9; ++step) {
    // The mean of x² is 7.5, so each step multiplies 3 - w by 1 - 2·7.5·lr.
    const double gap = 3 * std::pow(0.85, step);
    const train::StepResult result = trainer.step(step);
    CHECK_CLOSE(result.loss, 7.5 * gap * gap, 1e-5);
    CHECK_CLOSE(result.gradient_norm, 15 * gap, 1e-5);
  }
}

TEST_CASE("a trainer leaves the data set as it is, and refuses what it cannot do") {
  const auto all = tensor({1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  const auto views = [&](Index first, Index count) {
    return data::Batch{all.slice(0, first, first + count), all.slice(0, first, first + count)};
  };
  train::Trainer trainer(Slope(0), kPlainSgd, views);
  trainer.step(0);
  CHECK_VALUES(all, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
  CHECK_FAILS(trainer.step(2), "every batch must have the same shapes; got [2]");

  TwinProcess two;
  CHECK_FAILS(train::Trainer(Slope(0), {.accumulate = 3}, views, {.processes = &two}), "a multiple of 2; got 3");
  CHECK_FAILS(train::Trainer(Slope(0), {.recompute = true}, views), "the model has no set_recompute");
}

/// Runs until `should_stop` has been asked `polls` times. Returns whether the run is complete.
bool run_session(const io::Path& folder, Index polls) {
  train::Trainer trainer(Slope(0.3), kPlainSgd, line_examples);
  train::RunStore store(folder);
  train::Session session(trainer, store,
                         {.validate =
                              [&](const train::EvaluateOptions& options) {
                                options.on_progress({});
                                return score_of(trainer.model);
                              },
                          .eval_every = 2,
                          .save_every = 4,
                          .should_stop = [&] { return polls-- <= 0; }});
  while (!session.finished()) session.step();
  const bool has_score = session.finish().has_value();
  CHECK(has_score != session.was_stopped());
  return has_score;
}

TEST_CASE("a session that is stopped at any point resumes to the same log and checkpoint") {
  const TempFolder folder;
  const auto result = [&](const std::string& run) {
    return contents(folder / run / "metrics.jsonl") + contents(train::RunFolder(folder / run).checkpoint(9));
  };
  REQUIRE(run_session(folder / "calm", 1000));
  CHECK(std::ranges::count(contents(folder / "calm/metrics.jsonl"), '\n') ==
        9 + 5);  // Steps 2, 4, 6, 8 and 9 validate.
  Index polls = 0;
  for (; !run_session(folder / std::to_string(polls), polls); ++polls) {
    REQUIRE(run_session(folder / std::to_string(polls), 1000));
    CHECK(result(std::to_string(polls)) == result("calm"));
  }
  CHECK(polls == 9 + 9 + 2 * 5);  // Between the passes, after each step, and in and after each validation
}

TEST_CASE("a run's folder is not taken over by another run") {
  const TempFolder folder;
  const auto start = [&](const std::string& run, const std::string& settings) {
    train::Trainer trainer(Slope(0), kPlainSgd, line_examples);
    train::RunStore store(folder / run, settings);
    train::Session(trainer, store).step();
  };
  start("ours", "lr 0.01");
  CHECK_FAILS(start("ours", "lr 0.02"), "holds a run with other settings");
  folder.write("theirs/metrics.jsonl", "{\"step\": 1}\n");
  CHECK_FAILS(start("theirs", ""), "has metrics but no checkpoint");
  CHECK(contents(folder / "theirs/metrics.jsonl") == "{\"step\": 1}\n");
}

TEST_CASE("a run's folder refuses another rate and other data, with no settings to tell it") {
  const TempFolder folder;
  const auto start = [&](train::Recipe recipe, Index shift) {
    train::Trainer trainer(Slope(0), recipe,
                           [=](Index first, Index count) { return line_examples(first + shift, count); });
    train::RunStore store(folder / "run");
    train::Session(trainer, store).step();
  };
  start(kPlainSgd, 0);
  train::Recipe other = kPlainSgd;
  other.batch = 4;
  other.accumulate = 1;
  start(other, 0);  // The same updates
  other.lr = 0.02;
  CHECK_FAILS(start(other, 0), "lr was 0.01, and is now 0.02");
  CHECK_FAILS(start(kPlainSgd, 1), "data was");
}

/// Its constructor forgets `add(second)`.
struct Forgetful : nn::Module<double> {
  Forgetful() { add(first); }
  Tensor<double> loss(const Tensor<double>& x, const Tensor<double>& y) const {
    return mse_loss(second(first(x)), y);
  }
  nn::Linear<double> first{2, 2, nn::Init(Rng{1}) / "first"}, second{2, 2, nn::Init(Rng{1}) / "second"};
};

TEST_CASE("a layer that the model does not own is named by the trainer and by gradcheck") {
  const Forgetful model;
  const auto x = ones<double>({4, 2});
  train::Trainer trainer(model, kPlainSgd, [&](Index /*first*/, Index /*count*/) { return data::Batch{x, x}; });
  CHECK_FAILS(trainer.step(0), "depends on second.");
  const check::Report report = check::gradcheck({[&] { return model.loss(x, x); }, model});
  CHECK_FALSE(report.passed());
  CHECK(std::ranges::count(report.checks, "second.weight", &check::Check::name) == 1);
}

TEST_CASE("a session that diverges keeps its checkpoint, and the cause can be found") {
  const TempFolder folder;
  const auto poisoned = [](Index first, Index count) {
    const auto batch = line_examples(first, count);
    if (first == 5 * 4) batch.inputs.fill_(1e30);
    return batch;
  };
  train::Trainer trainer(Slope(0), kPlainSgd, poisoned);
  train::RunStore store(folder / "run");
  train::Session session(trainer, store, {.save_every = 2});
  for (int step = 0; step < 5; ++step) session.step();
  try {
    session.step();
    FAIL("the step was applied");
  } catch (const train::Diverged& failure) {
    CHECK(failure.step == 5);
    CHECK(failure.checkpoint_step == 4);
    CHECK(train::find_cause(failure, trainer, {}).find("mse_loss") != std::string::npos);
  }
}

}  // namespace
}  // namespace gradus::testing
