#include <numeric>
#include <set>

#include "exercises/13_training/task.hpp"
#include "exercises/8_gpt/weights.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/windows.hpp"

namespace gradus::course {

namespace {

void check_batches() {
  Tokens counting(12);
  std::iota(counting.begin(), counting.end(), 0);
  step("hold_out keeps the end for validation", [&] {
    const Split split = hold_out(counting, 3);
    expect(split.validation == Tokens{9, 10, 11}, "of 0 to 11 you validate on " + listed(split.validation));
    expect(split.train == Tokens(counting.begin(), counting.end() - 3),
           "you train on " + listed(split.train) + "; it should be all the tokens that do not validate");
  });
  step("draw_batch draws every window", [&] {
    Rng rng{13};
    const Ids rows = draw_batch(counting, 200, 4, rng);
    expect(rows.shape() == Shape{200, 5}, "a row needs time + 1 tokens, since the last input has a target too");
    std::set<Index> starts;
    for (Index row = 0; row < 200; ++row) {
      const Tokens yours = rows[row].to_vector();
      expect(std::ranges::search(counting, yours).size() == 5, listed(yours) + " is not a window of 0 to 11");
      starts.insert(yours.front());
    }
    expect(starts.size() == 8,
           fmt::format("you draw {} of the 8 starts; the last window ends with the text", starts.size()));
  });
}

void check_clipping() {
  const auto clipped = [](double limit) {
    const std::vector<Trained> weights{{zeros({2}).requires_grad(), false, {}},
                                       {zeros({1}).requires_grad(), false, {}}};
    weights[0].weight.set_grad(Floats::from({2}, {3, -4}));
    weights[1].weight.set_grad(Floats::from({1}, {12}));
    const NoGrad no_grad;
    clip_gradients(weights, limit);
    return cat({weights[0].weight.grad(), weights[1].weight.grad()}, 0);
  };
  const Floats whole = Floats::from({3}, {3, -4, 12});
  expect_close("your gradient", clipped(1), whole / 13,
               {{Floats::from({3}, {0.6F, -0.8F, 1}), "you clip each tensor by itself; take one norm over all"},
                {Floats::from({3}, {1, -1, 1}), "you clamp each number, which turns the gradient; scale it"}});
  expect_close("your gradient", clipped(26), whole, {{whole * 2, "a gradient below the limit stays as it is"}});
}

/// The validation losses of a loop made of the student's parts, which have passed.
Floats losses_of_loop(const nn::Gpt<float>& gpt, const Split& text, const Plan& plan, std::string_view left_out) {
  CopiedModel copy(gpt);
  Rng rng{13};
  std::vector<float> losses;
  for (Index done = 0; done < plan.steps; ++done) {
    const Ids rows = draw_batch(text.train, plan.batch, plan.time, rng);
    gradus::cross_entropy(forward(copy.model, rows.slice(1, 0, -1)), rows.slice(1, 1, plan.time + 1)).backward();
    const NoGrad no_grad;
    if (left_out != "clipping") clip_gradients(copy.weights, plan.clip);
    for (auto& [weight, is_hidden_matrix, moments] : copy.weights) {
      const double lr = left_out == "schedule" ? plan.peak_lr : rate_at(done, plan);
      (is_hidden_matrix ? muon_step : adamw_step)(weight, weight.grad(), moments, lr);
      weight.zero_grad();
    }
    if ((done + 1) % plan.validate_every == 0)
      losses.push_back(static_cast<float>(mean_loss(copy.model, text.validation, plan.time)));
  }
  return Floats::from({std::ssize(losses)}, losses);
}

}  // namespace

void check_training_loop() {
  const nn::Gpt<float> gpt = gpt_to_check_against();
  const Plan plan{
      .steps = 6, .warmup = 2, .batch = 2, .time = 5, .peak_lr = 0.05, .clip = 0.1, .validate_every = 3};
  Rng rng{13};
  const Split text{randint(0, 11, {40}, rng).to_vector(), randint(0, 11, {15}, rng).to_vector()};
  check_batches();
  step("rate_at is the library's schedule", [&] {
    for (Index done = 0; done < plan.steps; ++done) {
      const double expected = plan.peak_lr * optim::Schedule{plan.steps, plan.warmup}(done);
      expect(std::abs(rate_at(done, plan) - expected) < 1e-7,
             fmt::format("at step {} of 6, with 2 of warm-up and the peak 0.05, you give {:.5g} and not {:.5g}",
                         done, rate_at(done, plan), expected));
    }
  });
  step("clip_gradients limits the joint norm", check_clipping);
  step("mean_loss scores each target of the whole windows once", [&] {
    const Ids all = Ids::from({15}, text.validation);
    expect_close("your loss", full<float>({}, mean_loss(CopiedModel(gpt).model, text.validation, 5)),
                 gpt.loss(all.slice(0, 0, 10).reshape({2, 5}), all.slice(0, 1, 11).reshape({2, 5})));
  });
  step("stream_sizes are those of the library's model", [&] {
    const Ids ids = randint(0, 11, {2, 7}, rng);
    const Model model = CopiedModel(gpt).model;
    Floats x = embedding<float>(ids, model.embedding);
    std::vector<Floats> expected{sqrt(mean(square(x))).flatten()};
    for (const Block& block : model.blocks) {
      x = x + self_attention(gradus::rms_norm(x, block.attention_gain), block.attention);
      x = x + feed_forward(gradus::rms_norm(x, block.ffn_gain), block);
      expected.push_back(sqrt(mean(square(x))).flatten());
    }
    const std::vector<double> sizes = stream_sizes(model, ids);
    expect_close("your list", Floats::from({std::ssize(sizes)}, std::vector<float>(sizes.begin(), sizes.end())),
                 cat(expected, 0), {{square(cat(expected, 0)), "take the root of the mean square"}});
  });
  step("train_model uses all of these", [&] {
    CopiedModel yours(gpt);
    Rng same{13};
    const std::vector<Progress> rows = train_model(yours.model, yours.weights, text, plan, same);
    expect(rows.size() == 2 && rows[0].steps_done == 3 && rows[1].steps_done == 6,
           "6 steps that validate after every 3 give two rows, with 3 and 6 steps done");
    expect(std::abs(rows[1].train_loss - mean_loss(yours.model, text.train, plan.time)) < 1e-4,
           "train_loss is the mean_loss of all the training text, and not of one batch");
    expect_close(
        "your validation loss",
        Floats::from({2},
                     {static_cast<float>(rows[0].validation_loss), static_cast<float>(rows[1].validation_loss)}),
        losses_of_loop(gpt, text, plan, ""),
        {{losses_of_loop(gpt, text, plan, "schedule"), "you train at the peak rate throughout; use rate_at"},
         {losses_of_loop(gpt, text, plan, "clipping"), "clip after backward, and before the update"}});
  });
}

void show_overfitting(const std::string& text) {
  constexpr Index kTime = 32;
  const Split split = hold_out(byte_tokens(text.substr(0, 4000)), 1000);
  const auto gpt_with = [](Index layers, double deviation) {
    return CopiedModel(nn::Gpt<float>(
        {.vocab = 256, .context = kTime, .layers = layers, .dim = 64, .ffn = "swiglu", .init_deviation = deviation},
        Rng{13}));
  };
  Rng rng{13};
  const Ids ids = draw_batch(split.train, 8, kTime - 1, rng);
  fmt::print("\nBefore training. Even guesses would have the loss ln 256 = 5.55.\n{:>10}{:>8}   {}\n", "Deviation",
             "Loss", "The stream's size, after the embedding and each of 4 blocks");
  for (const double deviation : {0.002, 0.02, 0.2, 2.0}) {
    const Model model = gpt_with(4, deviation).model;
    fmt::print("{:10}{:8.2f}", deviation, mean_loss(model, split.validation, kTime));
    for (const double size : stream_sizes(model, ids)) fmt::print("{:10.3g}", size);
    fmt::print("\n");
  }

  fmt::print("\nYour loop on only 3,000 bytes:\n{:>6}{:>10}{:>12}\n", "Steps", "Training", "Validation");
  CopiedModel gpt = gpt_with(2, 0.02);
  const Plan plan{
      .steps = 240, .warmup = 20, .batch = 16, .time = kTime, .peak_lr = 0.02, .clip = 1, .validate_every = 30};
  const std::vector<Progress> rows = train_model(gpt.model, gpt.weights, split, plan, rng);
  for (const Progress& row : rows)
    fmt::print("{:6}{:10.2f}{:12.2f}\n", row.steps_done, row.train_loss, row.validation_loss);
  fmt::print("It validated best after {} steps.\n\n",
             std::ranges::min(rows, {}, &Progress::validation_loss).steps_done);
  expect(rows.back().train_loss < rows.front().train_loss, "FAILED  your training loss did not fall");
}

}  // namespace gradus::course
