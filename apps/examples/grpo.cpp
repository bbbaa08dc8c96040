// GRPO (Shao and others, 2024): a model samples a group of answers to each question, and moves towards those that
// score above their group. Here it learns to add from a teacher who often forgets to carry, and then from a
// checker.

#include <gradus/gradus.hpp>
#include <gradus/nn/lora.hpp>

#include "inputs.hpp"

using namespace gradus;
using Ids = std::vector<Index>;
using Model = nn::Gpt<float>;
constexpr Index kPrompt = 4, kAnswer = 3, kGroup = 8;

/// Two numbers below 100. One in eleven of these problems is kept for the test.
Index draw_problem(Rng& rng) {
  Index problem = 0;
  while (problem % 11 == 0) problem = static_cast<Index>(rng.uniform() * 10'000);
  return problem;
}
Ids prompt_of(Index problem) { return {problem / 1000, problem / 100 % 10, problem / 10 % 10, problem % 10}; }

/// The sum, from its last digit to its first.
Ids answer_to(Index problem, bool carries = true) {
  const Index ones = problem / 100 % 10 + problem % 10,
              tens = problem / 1000 + problem / 10 % 10 + (carries ? ones / 10 : 0);
  return {ones % 10, tens % 10, tens / 10};
}

/// [rows, kAnswer]: the log-probability of each token of the answers.
Tensor<float> log_probabilities(const Model& model, const Ids& rows) {
  const auto ids = Tensor<Index>::from({std::ssize(rows) / (kPrompt + kAnswer), kPrompt + kAnswer}, rows);
  const auto logits = model(ids.slice(1, 0, kPrompt + kAnswer - 1)).slice(1, kPrompt - 1, kPrompt + kAnswer - 1);
  return -cross_entropy(logits, ids.slice(1, kPrompt, kPrompt + kAnswer), {.reduce = Reduce::kNone});
}

/// Answers the problems in one batch. Returns 1 or 0 for each, and appends prompts and answers to `rows`.
Tensor<float> rewards(const Model& model, const Ids& problems, double temperature, Ids& rows) {
  std::vector<Ids> prompts;
  for (const Index problem : problems) prompts.push_back(prompt_of(problem));
  const auto answers = nn::Generator(model, prompts, {.temperature = temperature, .most_tokens = kAnswer}).run();
  std::vector<float> all;
  for (const Index problem : problems) {
    const Ids answer = answers.tokens(std::ssize(all));
    for (const Ids& part : {prompt_of(problem), answer}) rows.insert(rows.end(), part.begin(), part.end());
    all.push_back(answer == answer_to(problem) ? 1 : 0);
  }
  return Tensor<float>::from({std::ssize(all)}, all);
}

float test_accuracy(const Model& model) {
  Ids problems, rows;
  for (Index problem = 0; problem < 10'000; problem += 11) problems.push_back(problem);
  return mean(rewards(model, problems, 0, rows)).item();
}

int main() try {
  Rng rng{1};
  const Model model(
      {.arch = "llama", .vocab = 10, .context = 8, .layers = 2, .dim = 64, .heads = 4, .ffn = "swiglu"}, rng);
  optim::AdamW imitation(model.parameters(), {.lr = 0.002});
  for (Index step = 0; step < 1500; ++step) {
    Ids rows;
    for (Index row = 0; row < 64; ++row) {
      const Index problem = draw_problem(rng);
      for (const Ids& part : {prompt_of(problem), answer_to(problem, rng.uniform() < 0.35)})
        rows.insert(rows.end(), part.begin(), part.end());
    }
    (-mean(log_probabilities(model, rows))).backward();
    imitation.step();
    imitation.zero_grad();
  }
  const float before = test_accuracy(model);
  nn::add_lora(model, {.rank = 8}, rng);
  optim::AdamW optimizer(model.parameters(), {.lr = 0.0005, .weight_decay = 0});
  for (Index step = 0; step < 150; ++step) {
    Ids problems, rows;
    for (Index group = 0; group < 16; ++group) problems.insert(problems.end(), kGroup, draw_problem(rng));
    const auto reward = rewards(model, problems, 1, rows).reshape({-1, kGroup});
    const auto advantage = (reward - mean(reward, {1}, true)) / (stddev(reward, {1}).unsqueeze(1) + 1e-4);
    const auto of_reference = [&] {
      const nn::WithoutAdapters reference(model);
      const NoGrad no_grad;
      return log_probabilities(model, rows);
    }();
    // Each batch is used once, so PPO's ratio is 1 and needs no clipping. exp(d) − d − 1 estimates the KL
    // divergence.
    const auto own = log_probabilities(model, rows), d = of_reference - own;
    mean(0.02 * (exp(d) - d - 1) - advantage.reshape({-1, 1}) * own).backward();
    optimizer.step();
    optimizer.zero_grad();
    if (step % 25 == 0) fmt::print("step {} reward {:.2f}\n", step, mean(reward).item());
  }
  const float after = test_accuracy(model);
  fmt::print("On sums that it never saw, the accuracy rose from {:.2f} to {:.2f}\n", before, after);
  return after > before + 0.2 ? 0 : 1;
} catch (const std::exception& error) {
  return example::report_error(error);
}
