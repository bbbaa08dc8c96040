// Lesson 5: a whole GPT from basic ops, equal to the fused one. See docs/lessons/5_gpt.md.

#include "lessons/lesson.hpp"

using namespace gradus;
using namespace gradus::apps;

namespace {

const std::string kText = "to be or not to be", kLetters = " benort";
constexpr Index kVocab = 7, kTime = 17, kLayers = 2, kDim = 32, kHeads = 4, kHeadDim = kDim / kHeads;

/// RoPE: at position t, pair i of a head's dimensions rotates by the angle t / 10000^(i / pairs). The dot
/// product of a query and a key then depends on how far apart they are.
Floats apply_rope(const Floats& x) {  // [heads, time, head_dim]
  constexpr Index kPairs = kHeadDim / 2;
  const auto frequency = exp(cast<float>(arange<Index>(kPairs)) * (-std::log(10000.0) / kPairs));
  const auto angle = cast<float>(arange<Index>(kTime)).unsqueeze(1) * frequency;  // [time, pairs]
  const auto a = x.slice(-1, 0, kPairs), b = x.slice(-1, kPairs, kHeadDim);
  return cat({a * cos(angle) - b * sin(angle), b * cos(angle) + a * sin(angle)}, -1);
}

/// It borrows the library's model for its weights, and for nothing else.
struct PlainGpt {
  const nn::Gpt<float>& source;

  Floats weight(const std::string& name) const { return source.parameter(name + ".weight"); }
  Floats project(const Floats& x, const std::string& name) const { return matmul(x, weight(name).transpose()); }

  /// RMSNorm: each token's vector gets a mean square of 1, and then a learned gain.
  Floats normalise(const Floats& x, const std::string& name) const {
    return x / sqrt(mean(square(x), -1, true) + 1e-5) * weight(name);
  }

  /// The only step that mixes positions.
  Floats attend(const Floats& x, const std::string& name) const {  // [time, dim]
    const auto by_head = [&](const char* part) {
      return project(x, name + part).reshape({kTime, kHeads, kHeadDim}).transpose(0, 1);
    };
    const auto q = apply_rope(by_head("q_proj")), k = apply_rope(by_head("k_proj")), v = by_head("v_proj");
    const auto scores = matmul(q, k.transpose()) / std::sqrt(kHeadDim);  // [heads, time, time]
    const auto weights = softmax(where(tril(ones<bool>({kTime, kTime})), scores, -kInfinity<float>));
    return project(matmul(weights, v).transpose(0, 1).reshape({kTime, kDim}), name + "o_proj");
  }

  /// SwiGLU, for each token by itself.
  Floats feed_forward(const Floats& x, const std::string& name) const {
    return project(silu(project(x, name + "gate_proj")) * project(x, name + "up_proj"), name + "down_proj");
  }

  Floats logits(const Ids& ids) const {
    auto x = index_select(weight("embed_tokens"), 0, ids);  // [time, dim]: the residual stream
    for (Index layer = 0; layer < kLayers; ++layer) {
      const std::string name = fmt::format("layers.{}.", layer);
      x = x + attend(normalise(x, name + "input_layernorm"), name + "self_attn.");
      x = x + feed_forward(normalise(x, name + "post_attention_layernorm"), name + "mlp.");
    }
    return project(normalise(x, "norm"), "embed_tokens");  // [time, vocab]: tied embeddings
  }

  Floats loss(const Ids& ids, const Ids& targets) const {
    return -mean(gather(log(softmax(logits(ids))), -1, targets.unsqueeze(-1)));
  }
};

figure::Grid chances(const std::string& name, const Floats& logits) {
  figure::Grid picture = grid(name, softmax(logits).transpose());
  for (const char letter : kLetters) picture.row_labels.emplace_back(1, letter);
  for (const char letter : kText.substr(0, kTime)) picture.column_labels.emplace_back(1, letter);
  return picture;
}

void teach(Lesson& lesson) {
  Rng rng{5};
  const nn::Gpt<float> fused({.vocab = kVocab,
                              .context = kTime,
                              .layers = kLayers,
                              .dim = kDim,
                              .heads = kHeads,
                              .ffn = "swiglu",
                              .init_deviation = 0.2},
                             rng);
  const PlainGpt plain{fused};
  const auto text = Ids::empty({1, kTime + 1});
  for (Index time = 0; time <= kTime; ++time) text[0][time].fill_(static_cast<Index>(kLetters.find(kText[time])));
  const auto ids = text.slice(1, 0, kTime), targets = text.slice(1, 1, kTime + 1);
  lesson.claim("the logits are the same", nearly_equal(plain.logits(ids[0]), fused(ids)[0]));

  const auto gradients_of = [&](const Floats& loss) {
    fmt::print("The loss is {:.6f}\n", loss.item());
    fused.zero_grad();
    loss.backward();
    std::vector<Floats> all;
    for (const auto& parameter : fused.parameters()) all.push_back(parameter.value.grad().clone());
    return all;
  };
  const auto plain_grads = gradients_of(plain.loss(ids[0], targets[0])),
             fused_grads = gradients_of(fused.loss(ids, targets));
  lesson.claim(fmt::format("so are the gradients of all {} parameters", fused.parameter_count()),
               std::ranges::equal(plain_grads, fused_grads, nearly_equal));

  // Train the plain model. An "o" comes before a space, an r and a t, so it has to look further back.
  const auto before = chances("Before training", plain.logits(ids[0]));
  optim::AdamW<float> optimizer(fused.parameters(), {.lr = 0.01});
  for (int step = 0; step < 60; ++step) {
    optimizer.zero_grad();
    plain.loss(ids[0], targets[0]).backward();
    optimizer.step();
  }
  std::string written = "t";
  nn::Generator<float> generator(fused, {text.at({0, 0})}, {.temperature = 0});
  while (written.size() < kText.size()) written += kLetters[static_cast<std::size_t>(generator.next())];
  fmt::print("Given a t, the fused model writes \"{}\"\n", written);
  lesson.claim("what the plain model has learned, the fused one knows", written == kText);
  lesson.draw(figure::heatmaps("The chance of each letter (rows) after the text so far (columns)",
                               {before, chances("After", plain.logits(ids[0]))}));
}

}  // namespace

int main(int argc, char** argv) { return Lesson::run(argc, argv, teach); }
