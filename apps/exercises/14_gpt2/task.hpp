#pragma once

// Exercise 14: GPT-2, from its published weights and your attention.

#include <map>

#include "exercises/6_attention/task.hpp"

namespace gradus::course {

/// The tensors of a model's file, by name.
using Checkpoint = std::map<std::string, Floats>;

/// A norm's weight is [dim]. A projection's is [in, out], and it gives matmul(x, weight) + bias.
struct Affine {
  Floats weight, bias;
};

struct Gpt2Block {
  Affine attention_norm, query, key, value, output;
  Affine ffn_norm, up, down;
};

struct Gpt2 {
  Floats tokens;     ///< [vocab, dim]. It is the output layer too.
  Floats positions;  ///< [context, dim]
  std::vector<Gpt2Block> blocks;
  Affine final_norm;
};

/// (x − μ) / √(mean((x − μ)²) + 1e-5) · weight + bias, along the last axis.
Floats layer_norm(const Floats& x, const Affine& norm);

/// It has as many blocks as the file has.
Gpt2 load_gpt2(const Checkpoint& file);

/// [batch, time] gives the logits [batch, time, vocab].
Floats gpt2_forward(const Gpt2& model, Index heads, const Ids& ids);

}  // namespace gradus::course
