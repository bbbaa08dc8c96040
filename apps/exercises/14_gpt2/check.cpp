#include <unistd.h>

#include "common/instances/files.hpp"
#include "exercises/14_gpt2/task.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/expect.hpp"

namespace gradus::course {

namespace {

/// Some files put "transformer." before each name.
Checkpoint read_checkpoint(const io::Path& folder) {
  constexpr std::string_view kPrefix = "transformer.";
  const io::Safetensors file(folder / "model.safetensors");
  Checkpoint tensors;
  for (const std::string& name : file.names())
    tensors[name.substr(name.starts_with(kPrefix) ? kPrefix.size() : 0)] = file.read(name);
  return tensors;
}

/// The file that `transformers` would read.
Checkpoint checkpoint_of(const nn::Gpt<float>& gpt) {
  std::string folder = (std::filesystem::temp_directory_path() / "gradus-exercise-XXXXXX").string();
  require(mkdtemp(folder.data()) != nullptr, "exercise", "cannot make the folder {}", folder);
  io::save_model(gpt, folder);
  Checkpoint tensors = read_checkpoint(folder);
  std::filesystem::remove_all(folder);
  return tensors;
}

void check_loading(const nn::Gpt<float>& gpt, const Checkpoint& file) {
  const Gpt2 model = load_gpt2(file);
  expect(model.blocks.size() == 3, fmt::format("you load {} blocks from a file with 3", model.blocks.size()));
  const auto expect_part = [&](const std::string& what, const Affine& yours, const std::string& name) {
    const Floats weight = gpt.parameter(name + ".weight").detach();
    expect_close("the weight of " + what, yours.weight, weight.rank() == 2 ? weight.transpose() : weight,
                 {{weight, "GPT-2 stores a matrix as [in, out], so it needs no transpose"}});
    expect_close("the bias of " + what, yours.bias, gpt.parameter(name + ".bias"));
  };
  expect_close("`tokens`", model.tokens, file.at("wte.weight"));
  expect_close("`positions`", model.positions, file.at("wpe.weight"));
  expect_part("final_norm", model.final_norm, "norm");
  for (std::size_t layer = 0; layer < 3; ++layer) {
    const Gpt2Block& block = model.blocks[layer];
    for (const auto& [what, yours, name] : {std::tuple{"attention_norm", block.attention_norm, "input_layernorm"},
                                            {"query", block.query, "self_attn.q_proj"},
                                            {"key", block.key, "self_attn.k_proj"},
                                            {"value", block.value, "self_attn.v_proj"},
                                            {"output", block.output, "self_attn.o_proj"},
                                            {"ffn_norm", block.ffn_norm, "post_attention_layernorm"},
                                            {"up", block.up, "mlp.up_proj"},
                                            {"down", block.down, "mlp.down_proj"}})
      expect_part(fmt::format("block {}'s {}", layer, what), yours, fmt::format("layers.{}.{}", layer, name));
  }
}

}  // namespace

void check_gpt2() {
  const nn::Gpt<float> gpt({.arch = "gpt2",
                            .vocab = 11,
                            .context = 12,
                            .layers = 3,
                            .dim = 16,
                            .heads = 2,
                            .ffn = "gelu",
                            .init_deviation = 0.3},
                           Rng{14});
  for (const auto& parameter : gpt.parameters()) {  // Gains and biases start even, which would hide a swap.
    if (parameter.value.rank() == 1) parameter.value.detach() += 0.3 * normal(parameter.value.shape());
  }
  const Checkpoint file = checkpoint_of(gpt);
  step("layer_norm is the library's", [&] {
    const Floats x = normal({2, 3, 8}) + 1;
    const Affine norm{normal({8}), normal({8})};
    expect_close("your norm", layer_norm(x, norm), gradus::layer_norm(x, norm.weight, norm.bias),
                 {{gradus::rms_norm(x, norm.weight) + norm.bias, "subtract the mean first"},
                  {gradus::layer_norm(x, norm.weight), "add the bias"}});
  });
  step("load_gpt2 puts each tensor in its place", [&] { check_loading(gpt, file); });
  step("gpt2_forward gives the library's logits", [&] {
    Rng rng{14};
    const Ids ids = randint(0, 11, {2, 9}, rng);
    const Floats yours = gpt2_forward(load_gpt2(file), 2, ids), expected = gpt(ids);
    gpt.parameter("embed_positions.weight").detach().fill_(0);
    expect_close("your logit", yours, expected,
                 {{gpt(ids), "add row t of `positions` to the token at position t"}});
  });
}

void match_published_gpt2(const std::string& folder) {
  if (folder.empty()) return;
  const nn::Gpt<float> gpt = io::load_model<float>(folder);
  require(gpt.config().is_gpt2(), "exercise", "DATA must be the folder of a GPT-2; got the layout {}",
          gpt.config().arch);
  const NoGrad no_grad;
  Rng rng{14};
  const Ids ids = randint(0, gpt.config().vocab, {1, std::min<Index>(gpt.config().context, 16)}, rng);
  const Floats yours = gpt2_forward(load_gpt2(read_checkpoint(folder)), gpt.config().heads, ids),
               expected = gpt(ids);
  step("your logits are those of the model in DATA", [&] { expect_close("your logit", yours, expected); });
  fmt::print("With {} parameters, they differ by at most {:.2g}.\n", gpt.parameter_count(),
             max(abs(yours - expected)).item());
}

}  // namespace gradus::course
