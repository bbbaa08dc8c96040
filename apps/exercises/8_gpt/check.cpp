#include "exercises/8_gpt/weights.hpp"
#include "exercises/course/exercises.hpp"

namespace gradus::course {

namespace {

/// The logits with one part left out.
Floats logits_without(const Model& model, const Ids& ids, std::string_view part) {
  auto x = embedding<float>(ids, model.embedding);
  const double kept = part == "residuals" ? 0 : 1;
  for (const Block& block : model.blocks) {
    const auto before = x, normed = gradus::rms_norm(x, block.attention_gain);
    x = (part == "stream" ? normed : x * kept) + self_attention(normed, block.attention);
    const auto ffn_input = gradus::rms_norm(part == "order" ? before : x, block.ffn_gain);
    x = (part == "stream" ? ffn_input : x * kept) + feed_forward(ffn_input, block);
  }
  return matmul(part == "norm" ? x : gradus::rms_norm(x, model.final_gain), model.embedding.transpose());
}

Floats all_weights(const CopiedModel& copy) {
  std::vector<Floats> all;
  for (const Trained& trained : copy.weights) all.push_back(trained.weight.detach().flatten());
  return cat(all, 0);
}

void check_training(const nn::Gpt<float>& gpt, const Ids& text) {
  constexpr double kLr = 0.02;
  const Ids inputs = text.slice(1, 0, -1), targets = text.slice(1, 1, text.size(1));
  const Floats start = all_weights(CopiedModel(gpt));
  const auto two_steps = [&](bool clears_gradients) {
    CopiedModel copy(gpt);
    for (int update = 0; update < 2; ++update) {
      gradus::cross_entropy(forward(copy.model, inputs), targets).backward();
      const NoGrad no_grad;
      for (Trained& trained : copy.weights) {
        const auto rule = trained.is_hidden_matrix ? muon_step : adamw_step;
        rule(trained.weight, trained.weight.grad(), trained.moments, kLr);
        if (clears_gradients) trained.weight.zero_grad();
      }
    }
    return all_weights(copy) - start;
  };

  CopiedModel yours(gpt);
  expect_close("your loss", full<float>({}, train_step(yours.model, yours.weights, text, kLr)),
               gpt.loss(inputs, targets),
               {{gpt.loss(inputs, inputs), "your targets are the inputs themselves; shift them by one token"}});
  expect(yours.weights.front().moments.steps == 1, "the moments were not kept; loop over `weights` by reference");
  train_step(yours.model, yours.weights, text, kLr);
  expect_close("after two steps, the change in your weights", all_weights(yours) - start, two_steps(true),
               {{two_steps(false), "your second step still has the first one's gradients; call zero_grad()"}},
               0.01);
}

}  // namespace

void check_gpt() {
  const nn::Gpt<float> gpt = gpt_to_check_against();
  const Model model = CopiedModel(gpt).model;
  Rng rng{8};
  const Ids text = randint(0, 11, {3, 9}, rng);
  step("feed_forward is the library's SwiGLU", [&] {
    const Floats x = normal({2, 3, 16});
    const Block& block = model.blocks[0];
    expect_close(
        "your layer", feed_forward(x, block), (*gpt.blocks()[0].ffn.layer)(x),
        {{matmul(matmul(x, block.gate) * silu(matmul(x, block.up)), block.down), "the silu belongs on the gate"}});
  });
  step("forward gives the library's logits", [&] {
    expect_close(
        "your logit", forward(model, text), gpt(text),
        {{logits_without(model, text, "norm"), "normalise the stream once more, with final_gain, at the end"},
         {logits_without(model, text, "residuals"), "add each part's result to the stream: x = x + ..."},
         {logits_without(model, text, "stream"),
          "you add to the normalised x; only a part's input is"
          " normalised, and the stream stays as it is"},
         {logits_without(model, text, "order"), "the feedforward part must see what attention added"},
         {gradus::softmax(gpt(text)), "you return probabilities; the loss takes the softmax itself"}});
  });
  step("train_step has the library's loss, and updates every weight", [&] { check_training(gpt, text); });
  step("sample draws each token as often as it should", [&] {
    const Floats logits = log(Floats::from({3}, {0.6F, 0.3F, 0.1F}));
    const auto shares = [&](double temperature) {
      std::vector<float> counts(3);
      for (int draw = 0; draw < 4000; ++draw) counts.at(sample(logits, temperature, rng)) += 1.0F / 4000;
      return Floats::from({3}, counts);
    };
    expect_close("a token's share", shares(1), gradus::softmax(logits),
                 {{Floats::from({3}, {1, 0, 0}), "you always take the likeliest token; draw with rng.uniform()"}},
                 0.06);
    expect_close("at temperature 0.5, a token's share", shares(0.5), gradus::softmax(logits * 2),
                 {{gradus::softmax(logits), "you ignore the temperature"},
                  {gradus::softmax(logits / 2), "you multiply by the temperature; divide by it"}},
                 0.06);
  });
  step("near temperature 0, generate writes what the library does", [&] {
    Tokens expected{3, 1, 4};
    nn::Generator<float> generator(gpt, expected, {.temperature = 0});
    for (int i = 0; i < 8; ++i) expected.push_back(generator.next());
    const Tokens yours = generate(model, {3, 1, 4}, 8, 1e-4, rng);
    expect(yours == expected,
           fmt::format("you write {}, and not {}; sample from the last position's logits, append, and repeat",
                       listed(yours), listed(expected)));
  });
}

}  // namespace gradus::course
