#include "exercises/8_gpt/task.hpp"

namespace gradus::course {

Floats feed_forward(const Floats& x, const Block& block) {
  return matmul(silu(matmul(x, block.gate)) * matmul(x, block.up), block.down);
}

Floats forward(const Model& model, const Ids& ids) {
  auto x = embedding<float>(ids, model.embedding);
  for (const Block& block : model.blocks) {
    x = x + self_attention(rms_norm(x, block.attention_gain), block.attention);
    x = x + feed_forward(rms_norm(x, block.ffn_gain), block);
  }
  return matmul(rms_norm(x, model.final_gain), model.embedding.transpose());
}

float train_step(const Model& model, std::vector<Trained>& weights, const Ids& text, double lr) {
  const Index time = text.size(1) - 1;
  const auto inputs = text.slice(1, 0, time), targets = text.slice(1, 1, time + 1);
  const auto loss = cross_entropy(forward(model, inputs).flatten(0, 1), targets.flatten());
  loss.backward();

  const NoGrad no_grad;
  for (auto& [weight, is_hidden_matrix, moments] : weights) {
    (is_hidden_matrix ? muon_step : adamw_step)(weight, weight.grad(), moments, lr);
    weight.zero_grad();
  }
  return loss.item();
}

Index sample(const Floats& logits, double temperature, Rng& rng) {
  const std::vector<float> probabilities = softmax(logits / temperature).to_vector();
  double rest = rng.uniform();
  Index token = 0;
  while (token + 1 < std::ssize(probabilities) && (rest -= probabilities[token]) >= 0) ++token;
  return token;
}

Tokens generate(const Model& model, Tokens prompt, Index count, double temperature, Rng& rng) {
  const NoGrad no_grad;
  for (Index i = 0; i < count; ++i) {
    const auto logits = forward(model, Ids::from({1, std::ssize(prompt)}, prompt));
    prompt.push_back(sample(logits[0][-1], temperature, rng));
  }
  return prompt;
}

}  // namespace gradus::course
