#pragma once

// Exercise 8: a whole GPT, from the parts of the exercises 3 to 7.

#include "exercises/3_bpe/task.hpp"
#include "exercises/6_attention/task.hpp"
#include "exercises/7_optimisers/task.hpp"

namespace gradus::course {

struct Block {
  Floats attention_gain;  ///< [dim]
  AttentionWeights attention;
  Floats ffn_gain;  ///< [dim]
  Floats gate, up;  ///< [dim, hidden]
  Floats down;      ///< [hidden, dim]
};

struct Model {
  Floats embedding;  ///< [vocab, dim]. It is the output layer too.
  std::vector<Block> blocks;
  Floats final_gain;  ///< [dim]
};

/// One of a model's tensors, with its optimiser's memory.
struct Trained {
  Floats weight;
  bool is_hidden_matrix;  ///< Muon trains these, and AdamW the embedding and the gains.
  Moments moments;
};

/// SwiGLU: (silu(x·gate) * x·up)·down
Floats feed_forward(const Floats& x, const Block& block);

/// [batch, time] gives the logits [batch, time, vocab].
Floats forward(const Model& model, const Ids& ids);

/// One update of all weights, at the rate `lr`. `text` is [batch, time + 1], and each token's target is the next
/// one. Returns the loss before the update.
float train_step(const Model& model, std::vector<Trained>& weights, const Ids& text, double lr);

/// Draws a token from softmax(logits / temperature). The logits are [vocab].
Index sample(const Floats& logits, double temperature, Rng& rng);

/// The prompt, followed by `count` sampled tokens.
Tokens generate(const Model& model, Tokens prompt, Index count, double temperature, Rng& rng);

}  // namespace gradus::course
