#include "exercises/16_chat/task.hpp"
#include "exercises/8_gpt/weights.hpp"
#include "exercises/course/exercises.hpp"
#include "gradus/data/utf8.hpp"

namespace gradus::course {

namespace {

void check_encoding() {
  constexpr Index kNo = kIgnored, kEnd = kEndOfTurn;
  const auto [inputs, targets] = encode_chats(
      {{{kUser, "a"}, {kAssistant, "b"}, {kUser, ""}, {kAssistant, "\xc3"}}, {{kUser, "c"}, {kAssistant, "d"}}});
  expect(inputs.shape() == Shape{2, 10} && targets.shape() == inputs.shape(),
         fmt::format("chats of 11 and 6 tokens give [2, 10]; you give {} and {}", inputs.shape(), targets.shape()));
  expect(inputs.at({0, 9}) >= 0, "read each byte as unsigned char");
  expect(targets.at({0, 0}) == kNo, "the user's words are not targets, or the model learns to write questions");
  expect(targets.at({0, 4}) != kNo,
         "the end of the assistant's turn is a target, or the model never learns to stop");
  const auto expect_row = [](const char* what, const Ids& yours, const Tokens& expected) {
    expect(yours.to_vector() == expected,
           fmt::format("your {} are {}, and should be {}", what, listed(yours.to_vector()), listed(expected)));
  };
  expect_row("first inputs", inputs[0], {kUser, 'a', kEnd, kAssistant, 'b', kEnd, kUser, kEnd, kAssistant, 0xc3});
  expect_row("first targets", targets[0], {kNo, kNo, kNo, 'b', kEnd, kNo, kNo, kNo, 0xc3, kEnd});
  expect_row("second inputs", inputs[1], {kUser, 'c', kEnd, kAssistant, 'd', 0, 0, 0, 0, 0});
  expect_row("second targets", targets[1], {kNo, kNo, kNo, 'd', kEnd, kNo, kNo, kNo, kNo, kNo});
}

void update_weights(CopiedModel& gpt, const Floats& loss, double lr) {
  loss.backward();
  const NoGrad no_grad;
  for (Trained& trained : gpt.weights) {
    (trained.is_hidden_matrix ? muon_step : adamw_step)(trained.weight, trained.weight.grad(), trained.moments, lr);
    trained.weight.zero_grad();
  }
}

std::string answer_of(const Model& model, const std::string& question, Rng& rng) {
  Tokens prompt{kUser};
  prompt.insert(prompt.end(), question.begin(), question.end());
  prompt.insert(prompt.end(), {kEndOfTurn, kAssistant});
  const Tokens written = generate(model, prompt, 16, 1, rng);
  const auto first = written.begin() + std::ssize(prompt);
  return data::valid_utf8(
      std::string(first, std::find_if(first, written.end(), [](Index id) { return id >= kUser; })));
}

}  // namespace

void check_chat() {
  step("encode_chats puts the loss on the assistant's turns", check_encoding);
  const Floats logits = normal({2, 4, 5});
  const Ids targets = Ids::from({2, 4}, {kIgnored, 3, 0, 4, kIgnored, 1, kIgnored, kIgnored});
  const Floats sums = -sum(gradus::cross_entropy(logits, targets, {.reduce = Reduce::kNone}), 1);
  const Floats means = sums / Floats::from({2}, {3, 1});
  step("answer_log_probabilities sums the targets that count", [&] {
    expect_close(
        "your sum", answer_log_probabilities(logits, targets), sums,
        {{-sums, "a log-probability is negative"}, {means, "an answer's probability is a product, so sum"}});
    expect_differentiable(
        "your sum", [&](const Floats& x) { return answer_log_probabilities(x, targets); }, logits);
  });
  step("masked_loss is the library's", [&] {
    expect_close("your loss", masked_loss(logits, targets), gradus::cross_entropy(logits, targets),
                 {{-sum(sums) / 8, "divide by the number of targets that count"},
                  {-mean(means), "weigh each target alike, and not each chat"}});
    expect_differentiable(
        "your loss", [&](const Floats& x) { return masked_loss(x, targets); }, logits);
  });
  step("dpo_loss follows its formula, at any margin", [&] {
    const Preference model{normal({6}), normal({6})}, reference{normal({6}), normal({6})};
    const Floats own = model.chosen - model.rejected, margin = own - (reference.chosen - reference.rejected);
    const auto loss_at = [](const Floats& x) { return -mean(log(sigmoid(x))); };
    expect_close("your loss", dpo_loss(model, reference, 0.5), loss_at(0.5 * margin),
                 {{loss_at(0.5 * own), "subtract the reference's margin"},
                  {loss_at(-0.5 * margin), "you prefer the rejected answer"},
                  {loss_at(margin), "multiply the margin by beta"}});
    const Floats zero = zeros({1}), far = dpo_loss({zero - 500, zero}, {zero, zero}, 1);
    expect(all_finite(far), "sigmoid(−500) rounds to 0; −ln sigmoid(x) is softplus(−x)");
    expect_differentiable(
        "your loss",
        [&](const Floats& x) {
          return dpo_loss({x, model.rejected}, reference, 0.5);
        },
        model.chosen);
  });
}

void tune_assistant() {
  std::vector<Chat> helpful, curt;
  for (int a = 1; a <= 4; ++a) {
    for (int b = 1; b <= 4; ++b) {
      const Turn question{kUser, fmt::format("{}+{}?", a, b)};
      helpful.push_back({question, {kAssistant, fmt::format("It is {}.", a + b)}});
      curt.push_back({question, {kAssistant, "Go away."}});
    }
  }
  const ChatBatch chosen = encode_chats(helpful), rejected = encode_chats(curt);
  helpful.insert(helpful.end(), curt.begin(), curt.end());
  const ChatBatch both = encode_chats(helpful);

  Rng rng{16};
  CopiedModel gpt(nn::Gpt<float>({.vocab = kEndOfTurn + 1, .layers = 2, .dim = 32, .ffn = "swiglu"}, rng));
  const auto preference = [&] {
    return Preference{answer_log_probabilities(forward(gpt.model, chosen.inputs), chosen.targets),
                      answer_log_probabilities(forward(gpt.model, rejected.inputs), rejected.targets)};
  };
  const auto report = [&](const char* stage) {
    const NoGrad no_grad;
    const Preference now = preference();
    fmt::print("\nAfter {}, the right answer has the probability {:.2f}, and the curt one {:.2f}.\n", stage,
               mean(exp(now.chosen)).item(), mean(exp(now.rejected)).item());
    for (const char* question : {"1+2?", "2+2?", "3+4?", "4+1?"})
      fmt::print("  {} {}\n", question, answer_of(gpt.model, question, rng));
    return now;
  };

  for (int done = 0; done < 400; ++done)
    update_weights(gpt, masked_loss(forward(gpt.model, both.inputs), both.targets),
                   0.02 * std::min((done + 1) / 20.0, 1 - done / 400.0));
  const Preference reference = report("tuning on both kinds of answer");
  for (int done = 0; done < 30; ++done) update_weights(gpt, dpo_loss(preference(), reference, 0.5), 2e-4);
  const Preference tuned = report("DPO");
  fmt::print("\n");
  expect(mean(exp(tuned.chosen) - exp(reference.chosen)).item() > 0,
         "FAILED  DPO did not make the right answers likelier");
}

}  // namespace gradus::course
