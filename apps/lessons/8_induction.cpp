// Lesson 8: finding an induction head, and ablating it. See docs/lessons/8_induction.md.

#include "lessons/lesson.hpp"

using namespace gradus;
using namespace gradus::apps;

namespace {

constexpr Index kVocab = 40, kTime = 28, kLayers = 2, kHeads = 2, kTestPeriod = 11, kSteps = 400;

/// Random tokens that repeat after `period`. The way to predict them is to find the last time that this token came,
/// and to copy what followed it.
struct Repeats {
  Repeats(Index count, Index period, Rng& rng) {
    const auto once = randint(0, kVocab, {count, period}, rng);
    const auto text = cat(std::vector<Ids>(kTime / period + 1, once), 1);
    ids = text.slice(1, 0, kTime);
    targets = text.slice(1, 1, kTime + 1).clone();
    targets.slice(1, 0, period).fill_(-100);  // No model could predict these, so the loss ignores them.
  }

  Ids ids, targets;
};

/// The period varies, so that looking a fixed way back does not work.
void learn_to_copy(const nn::Gpt<float>& model, Rng& rng) {
  const train::Recipe recipe{.steps = kSteps};
  auto optimizer = train::make_optimizer(model.parameters(), recipe);
  for (Index step = 0; step < kSteps; ++step) {
    const Repeats batch(32, 7 + rng.below(12), rng);
    const auto loss = model.loss(batch.ids, batch.targets);
    loss.backward();
    optimizer.set_lr_factor(recipe.schedule()(step));
    optimizer.step();
    optimizer.zero_grad();
    if (step % 100 == 0) fmt::print("step {:3}: loss {:.3f}\n", step, loss.item());
  }
}

/// The mean weight that the tokens of the first repeat give to the token `distance` before them.
float weight_at(const Floats& weights, Index distance) {  // [time, time]
  float total = 0;
  for (Index query = kTestPeriod; query < 2 * kTestPeriod; ++query) total += weights.at({query, query - distance});
  return total / kTestPeriod;
}

/// The loss when each head's output is multiplied by its entry of `kept`, [layers, heads].
float loss_with(const nn::Gpt<float>& model, const Repeats& test, const Floats& kept) {
  nn::Activations activations;
  for (Index layer = 0; layer < kLayers; ++layer) {
    activations.replace(fmt::format("layers.{}.self_attn.heads", layer),
                        [=](const Floats& heads) { return heads * kept[layer].unsqueeze(-1); });
  }
  return activations.run([&] { return model.loss(test.ids, test.targets).item(); });
}

void teach(Lesson& lesson) {
  Rng rng{8};
  const nn::Gpt<float> model({.vocab = kVocab,
                              .context = kTime,
                              .layers = kLayers,
                              .dim = 48,
                              .heads = kHeads,
                              .hidden = 16,
                              .ffn = "swiglu",
                              .init_deviation = 0.1,
                              .tie_embeddings = false},
                             rng);
  learn_to_copy(model, rng);

  const nn::Inference inference(model);
  const Repeats test(64, kTestPeriod, rng);
  nn::Activations activations;
  activations.capture("layers.*.self_attn.weights").run([&] { model(test.ids); });

  // An induction head looks at the token after the earlier copy of this one: period - 1 back.
  const auto without_induction = ones({kLayers, kHeads});
  std::vector<figure::Grid> pictures;
  for (Index layer = 0; layer < kLayers; ++layer) {
    for (Index head = 0; head < kHeads; ++head) {
      const auto weights = mean(activations[fmt::format("layers.{}.self_attn.weights", layer)], 0)[head];
      const float induction = weight_at(weights, kTestPeriod - 1);
      if (induction > 0.3) without_induction[layer][head].fill_(0);
      fmt::print("Layer {}, head {}: {:.2f} on the previous token, {:.2f} on the one after the copy\n", layer, head,
                 weight_at(weights, 1), induction);
      pictures.push_back(grid(fmt::format("Layer {}, head {}", layer, head), weights));
    }
  }
  lesson.claim("there is an induction head, and it is not in the first layer",
               sum(without_induction).item() < kLayers * kHeads && sum(without_induction[0]).item() == kHeads);

  const float whole = loss_with(model, test, ones({kLayers, kHeads}));
  const float ablated = loss_with(model, test, without_induction);
  fmt::print("The loss is {:.2f}, and {:.2f} without those heads; a blind guess has {:.2f}\n", whole, ablated,
             std::log(kVocab));
  lesson.claim("the model has learned to copy", whole < 1);
  lesson.claim("without its induction heads, it cannot", ablated > 0.8 * std::log(kVocab));
  lesson.draw(figure::heatmaps("Mean attention on text that repeats after 11 tokens", pictures));
}

}  // namespace

int main(int argc, char** argv) { return Lesson::run(argc, argv, teach); }
