#pragma once

// A student's model, with the initial weights of one of the library's.

#include "exercises/8_gpt/task.hpp"
#include "exercises/course/expect.hpp"
#include "exercises/course/reference.hpp"

namespace gradus::course {

/// Large weights and uneven gains, so that every part matters to the logits.
inline nn::Gpt<float> gpt_to_check_against() {
  nn::Gpt<float> gpt({.vocab = 11,
                      .context = 16,
                      .layers = 2,
                      .dim = 16,
                      .heads = 2,
                      .hidden = 24,
                      .ffn = "swiglu",
                      .init_deviation = 0.3},
                     Rng{8});
  for (const auto& parameter : gpt.parameters()) {
    if (parameter.value.rank() == 1) parameter.value.detach().copy_(1 + 0.3 * normal({16}));
  }
  return gpt;
}

struct CopiedModel {
  explicit CopiedModel(const nn::Gpt<float>& source) {
    const auto keep = [this](const Floats& weight, bool is_hidden_matrix) {
      weights.push_back({weight.requires_grad(), is_hidden_matrix, {zeros_like(weight), zeros_like(weight)}});
      return weight;
    };
    const auto plain = [&](const std::string& name) {
      return keep(source.parameter(name + ".weight").detach().clone(), false);
    };
    const auto table = source.parameter("embed_tokens.weight").detach();  // Its rows may be padded.
    model.embedding = keep(table.slice(0, 0, source.config().vocab).clone(), false);
    for (const auto& block : source.blocks()) {
      const auto matrix = [&](const char* name) { return keep(matrix_of(source, block.name() + name), true); };
      model.blocks.push_back({plain(block.name() + ".input_layernorm"),
                              {source.config().heads, matrix(".self_attn.q_proj"), matrix(".self_attn.k_proj"),
                               matrix(".self_attn.v_proj"), matrix(".self_attn.o_proj")},
                              plain(block.name() + ".post_attention_layernorm"),
                              matrix(".mlp.gate_proj"),
                              matrix(".mlp.up_proj"),
                              matrix(".mlp.down_proj")});
    }
    model.final_gain = plain("norm");
  }

  Model model;
  std::vector<Trained> weights;
};

}  // namespace gradus::course
