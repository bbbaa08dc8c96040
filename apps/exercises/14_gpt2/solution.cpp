#include "exercises/14_gpt2/task.hpp"

namespace gradus::course {

Floats layer_norm(const Floats& x, const Affine& norm) {
  const auto centred = x - mean(x, -1, true);
  return centred * rsqrt(mean(square(centred), -1, true) + 1e-5) * norm.weight + norm.bias;
}

Gpt2 load_gpt2(const Checkpoint& file) {
  const auto read = [&](const std::string& name) {
    return Affine{file.at(name + ".weight"), file.at(name + ".bias")};
  };
  Gpt2 model{file.at("wte.weight"), file.at("wpe.weight"), {}, read("ln_f")};
  const Index dim = model.tokens.size(1);
  for (int layer = 0; file.contains(fmt::format("h.{}.ln_1.weight", layer)); ++layer) {
    const std::string block = fmt::format("h.{}.", layer);
    const Affine joined = read(block + "attn.c_attn");
    const auto third = [&](Index i) {
      return Affine{joined.weight.slice(1, i * dim, (i + 1) * dim), joined.bias.slice(0, i * dim, (i + 1) * dim)};
    };
    model.blocks.push_back({read(block + "ln_1"), third(0), third(1), third(2), read(block + "attn.c_proj"),
                            read(block + "ln_2"), read(block + "mlp.c_fc"), read(block + "mlp.c_proj")});
  }
  return model;
}

Floats gpt2_forward(const Gpt2& model, Index heads, const Ids& ids) {
  const auto project = [](const Floats& x, const Affine& layer) { return matmul(x, layer.weight) + layer.bias; };
  auto x = embedding<float>(ids, model.tokens) + model.positions.slice(0, 0, ids.size(1));
  for (const Gpt2Block& block : model.blocks) {
    const auto normed = layer_norm(x, block.attention_norm);
    const auto in_heads = [&](const Affine& layer) { return split_heads(project(normed, layer), heads); };
    const auto mixed = causal_attention(in_heads(block.query), in_heads(block.key), in_heads(block.value));
    x = x + project(join_heads(mixed), block.output);
    x = x + project(gelu_tanh(project(layer_norm(x, block.ffn_norm), block.up)), block.down);
  }
  return matmul(layer_norm(x, model.final_norm), model.tokens.transpose());
}

}  // namespace gradus::course
