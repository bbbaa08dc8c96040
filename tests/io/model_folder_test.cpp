#include "gradus/io/model_folder.hpp"

#include "support/files.hpp"

namespace gradus::testing {
namespace {

nn::GptConfig stored_config(const char* arch, const char* ffn) {
  return {.arch = arch,
          .vocab = 19,
          .context = 8,
          .layers = 2,
          .dim = 8,
          .heads = 2,
          .hidden = 12,
          .ffn = ffn,
          .init_deviation = 0.3};
}

std::string type_in(const io::Path& folder) {
  return detail::Json::parse(contents(folder / "config.json"))["model_type"];
}

TEST_CASE("every layout loads with the logits that it was saved with") {
  Rng rng{3};
  const auto ids = randint(0, 19, {2, 8}, rng);
  for (const char* arch : {"llama", "gpt2"}) {
    for (const char* ffn :
         {"gelu", "relu2", "swiglu", "dsmfn", "dsmfn:mask=learned",
          "dsmfn:combine=sum:mask=random:branches=3:density=0.5", "dsmfn:mask=real:mask_start=2:l1=1",
          "dsmfn:mask=soft:width=full:active=2:router=both"}) {
      for (const bool is_plain : {true, false}) {
        CAPTURE(fmt::format("{} {} {}", arch, ffn, is_plain));
        const TempFolder folder;
        nn::GptConfig config = stored_config(arch, ffn);
        if (!is_plain) {
          config.tie_embeddings = false;
          config.padded_vocab = 32;
          config.dropout = 0.1;
          config.rope_theta = 50;
          config.norm_eps = 0.01;
        }
        const nn::Gpt<float> model(config, rng);
        for (const auto& parameter : model.parameters())
          parameter.value.detach().copy_(randn(parameter.value.shape(), rng) * 0.3);
        model.on_step({9, 10});
        model.eval();
        io::save_model(model, folder / "model/");
        CHECK_SAME(io::load_model(folder / "model")(ids), model(ids));
      }
    }
  }
}

TEST_CASE("only the two published layouts get a type that other loaders open") {
  const TempFolder folder;
  const auto saved = [&](const char* arch, const char* ffn) {
    io::save_model(nn::Gpt<float>(stored_config(arch, ffn), Rng{}), folder / "m");
    return type_in(folder / "m");
  };
  CHECK(saved("llama", "swiglu") == "llama");
  CHECK(saved("llama", "gelu") == "gradus");
  CHECK(saved("gpt2", "gelu") == "gpt2");
  CHECK(io::Safetensors(folder / "m/model.safetensors").shape("transformer.h.1.attn.c_attn.weight") ==
        Shape{8, 24});
  CHECK(saved("llama", "dsmfn") == "gradus");
  const io::Safetensors file(folder / "m/model.safetensors");
  for (const char* name : {"gate_proj.weight", "up_proj.weight", "down_proj.weight", "router_in.weight",
                           "router_in.bias", "router_out.weight", "router_out.bias", "mask_scores", "mask"}) {
    CHECK(file.contains(std::string("model.layers.1.mlp.") + name));
  }
}

TEST_CASE("a setting that is not implemented is refused by name") {
  const TempFolder folder;
  const auto load = [&](const std::string& text) {
    return io::load_config(folder.write("config.json", text).parent_path());
  };
  CHECK_FAILS(load(R"({"model_type": "gemma"})"), "model_type = \"gemma\"");
  CHECK_FAILS(load(R"({"model_type": "llama", "rope_scaling": {"rope_type": "yarn"}})"), "rope_scaling.rope_type");
  CHECK_FAILS(load(R"({"model_type": "llama", "rope_scaling": {"type": "llama3"}})"), "rope_scaling.factor");
  CHECK_FAILS(load(R"({"model_type": "llama", "mlp_bias": true})"), "mlp_bias");
  CHECK_FAILS(load(R"({"model_type": "llama", "sliding_window": 64})"), "sliding_window");
  CHECK_FAILS(load(R"({"model_type": "qwen3", "is_causal": false})"), "is_causal");
  CHECK_FAILS(load(R"({"model_type": "mistral", "attention_bias": true})"), "attention_bias");
  CHECK_FAILS(load(R"({"model_type": "qwen2", "num_hidden_layers": 1, "layer_types": ["sliding_attention"]})"),
              "layer_types");
  CHECK_FAILS(load(R"({"model_type": "gpt2", "activation_function": "relu"})"), "activation_function");
  CHECK_FAILS(load(R"({"model_type": "gpt2", "n_layer": 1.5})"), "n_layer");
  CHECK_FAILS(load(R"({"model_type": "gpt2", "n_head": 7})"), "config.json: dim must be a multiple of heads");
  CHECK_FAILS(load(R"({"model_type": "llama", "gradus_format": 4})"), "newer Gradus");
  CHECK_FAILS(load(R"({"model_type": "llama",)"), "config.json: parse error");
  CHECK(load("\xEF\xBB\xBF{\"model_type\": \"llama\",\r\n\"rope_parameters\": {\"rope_theta\": 7}}").rope_theta ==
        7);
}

TEST_CASE("any mixture of switches comes back from its folder") {
  const TempFolder folder;
  Rng rng{5};
  for (int round = 0; round < 40; ++round) {
    nn::GptConfig config =
        stored_config(rng.below(4) == 0 ? "gpt2" : "llama", rng.below(3) == 0 ? "gelu" : "swiglu");
    config.head_size = rng.below(2) * 6;
    config.qkv_bias = rng.below(2) == 0;
    config.out_bias = rng.below(3) == 0;
    config.qk_norm = rng.below(2) == 0;
    config.window = rng.below(2) * 2;
    if (config.window > 0 && rng.below(2) == 0) config.window_pattern = "SL";
    if (!config.is_gpt2() && rng.below(2) == 0) config.rope_scaling = "llama3:original_max_position_embeddings=16";
    const nn::Gpt<float> model(config, rng);
    io::save_model(model, folder / "m");
    INFO(contents(folder / "m/config.json"));
    const auto ids = arange<Index>(4).unsqueeze(0);
    const nn::Inference inference(model);
    CHECK_SAME(io::load_model(folder / "m")(ids), model(ids));
  }
}

TEST_CASE("a loaded model is saved with its tokenizer, its template, its end token and its separator") {
  const TempFolder folder;
  const nn::Gpt<float> model(stored_config("llama", "swiglu"), Rng{});
  model.set_document_separator(5);
  io::save_model(model, folder / "first", {.end_of_text = 7, .files = {{"tokenizer.json", "{}"}}});
  folder.write("first/chat_template.jinja", "main");
  folder.write("first/additional_chat_templates/tools.jinja", "other");
  io::save_model(io::load_model(folder / "first"), folder / "second");
  for (const char* name : {"tokenizer.json", "chat_template.jinja", "additional_chat_templates/tools.jinja"})
    CHECK(contents(folder / "second" / name) == contents(folder / "first" / name));
  CHECK(detail::Json::parse(contents(folder / "second/config.json"))["eos_token_id"] == 7);
  CHECK(io::load_model(folder / "second").document_separator() == 5);
}

TEST_CASE("weights keep their narrow type only while that rounds nothing") {
  const TempFolder folder;
  io::save_model(nn::Gpt<float>(stored_config("llama", "swiglu"), Rng{}), folder / "narrow", {.dtype = "BF16"});
  const auto model = io::load_model(folder / "narrow");
  const auto saved_type = [&] {
    io::save_model(model, folder / "next");
    CHECK_SAME(io::load_model(folder / "next").parameter("norm.weight"), model.parameter("norm.weight"));
    return detail::Json::parse(contents(folder / "next/config.json"))["torch_dtype"];
  };
  CHECK(saved_type() == "bfloat16");
  model.parameter("norm.weight").detach() += 1e-5;
  CHECK(saved_type() == "float32");
}

TEST_CASE("every half rounds to itself, and a tie to the even one") {
  int wrong = 0;
  for (std::uint16_t half = 0; half < 0x7BFF; ++half) {
    const float value = detail::half_to_float(half),
                next = detail::half_to_float(static_cast<std::uint16_t>(half + 1));
    wrong += detail::float_to_half(-value) != (half | 0x8000) ? 1 : 0;
    wrong += detail::float_to_half((value + next) / 2) != half + half % 2 ? 1 : 0;
    wrong += detail::float_to_half(std::nextafter((value + next) / 2, next)) != half + 1 ? 1 : 0;
  }
  CHECK(wrong == 0);
  CHECK_FAILS(io::SafetensorsWriter().add("w", full<float>({1}, 7e4), "F16"), "too large for F16");
}

TEST_CASE("weights that the config has no place for are an error") {
  const TempFolder folder;
  nn::GptConfig config = stored_config("llama", "swiglu");
  io::save_model(nn::Gpt<float>(config, Rng{}), folder.path());
  config.layers = 1;
  CHECK_FAILS(io::load_weights(nn::Gpt<float>(config, Rng{}), folder.path()),
              "no place for the tensor 'model.layers.1.");
}

}  // namespace
}  // namespace gradus::testing
