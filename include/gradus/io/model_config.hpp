#pragma once

// A model's config.json. GPT-2 with GELU and Llama with SwiGLU are written as `transformers` knows them. All other
// models get the type "gradus", which other loaders refuse.

#include <string>
#include <vector>

#include "gradus/io/json.hpp"
#include "gradus/nn/gpt_config.hpp"
#include "gradus/nn/variant.hpp"

namespace gradus::detail {

inline constexpr Index kModelFormat = 1;

inline std::string model_type(const nn::GptConfig& config) {
  if (config.attention != "standard") return "gradus";
  if (config.is_gpt2()) return config.ffn == "gelu" && config.kv_heads == config.heads ? "gpt2" : "gradus";
  return config.ffn == "swiglu" ? "llama" : "gradus";
}

/// The config must be a resolved one.
inline Json config_to_json(const nn::GptConfig& config) {
  Json json{{"model_type", model_type(config)},
            {"gradus_format", kModelFormat},
            {"vocab_size", config.vocab},
            {"tie_word_embeddings", config.tie_embeddings},
            {"initializer_range", config.init_deviation},
            {"torch_dtype", "float32"}};
  if (model_type(config) == "gpt2") {
    json.update({{"architectures", {"GPT2LMHeadModel"}},
                 {"n_positions", config.context},
                 {"n_layer", config.layers},
                 {"n_embd", config.dim},
                 {"n_head", config.heads},
                 {"n_inner", config.hidden},
                 {"activation_function", "gelu_new"},
                 {"layer_norm_epsilon", config.norm_eps},
                 {"embd_pdrop", config.dropout},
                 {"attn_pdrop", config.dropout},
                 {"resid_pdrop", config.dropout}});
    return json;
  }
  json.update({{"max_position_embeddings", config.context},
               {"num_hidden_layers", config.layers},
               {"hidden_size", config.dim},
               {"num_attention_heads", config.heads},
               {"num_key_value_heads", config.kv_heads},
               {"intermediate_size", config.hidden},
               {"rms_norm_eps", config.norm_eps},
               {"rope_theta", config.rope_theta}});
  if (model_type(config) == "llama") {
    json.update({{"architectures", {"LlamaForCausalLM"}}, {"hidden_act", "silu"}});
    return json;
  }
  json["arch"] = config.arch;
  for (const auto& [key, text] :
       {std::pair<std::string, std::string>{"ffn", config.ffn}, {"attention", config.attention}}) {
    const nn::Variant variant(text);
    json[key] = variant.name();
    for (const nn::Option& option : variant.options()) json[key + "_options"][option.name] = option.value;
  }
  return json;
}

/// Reads a config.json with the defaults of `transformers`. Dropout is left at 0: it is a choice of training.
class ConfigReader {
 public:
  ConfigReader(const Json& json, const io::Path& path) : json_(json), path_(path) {}

  nn::GptConfig read() const {
    if (count("gradus_format", 0) > kModelFormat) reject_file(path_, "a newer Gradus wrote this model; upgrade");
    if (!has("model_type")) reject_file(path_, "model_type is missing");
    accept_only("model_type", {"gpt2", "llama", "gradus"});
    accept_only("quantization_config", {});
    nn::GptConfig config = json_.at("model_type") == "gpt2" ? gpt2() : llama();
    config.init_deviation = number("initializer_range", 0.02);
    if (has("tie_word_embeddings")) json_.at("tie_word_embeddings").get_to(config.tie_embeddings);
    if (json_.at("model_type") == "gradus") {
      json_.at("arch").get_to(config.arch);
      config.ffn = variant("ffn");
      config.attention = variant("attention");
    }
    try {
      return config.with_defaults();
    } catch (const Error& error) {
      reject_file(path_, "{}", error.reason());
    }
  }

 private:
  nn::GptConfig gpt2() const {
    accept_only("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
    accept_only("scale_attn_weights", {true});
    for (const char* key : {"scale_attn_by_inverse_layer_idx", "add_cross_attention"}) accept_only(key, {false});
    accept_only("pruned_heads", {Json::object()});
    return {.arch = "gpt2",
            .vocab = count("vocab_size", 50257),
            .context = count("n_positions", 1024),
            .layers = count("n_layer", 12),
            .dim = count("n_embd", 768),
            .heads = count("n_head", 12),
            .hidden = count("n_inner", 4 * count("n_embd", 768)),
            .ffn = "gelu",
            .norm_eps = number("layer_norm_epsilon", 1e-5)};
  }

  nn::GptConfig llama() const {
    const Index dim = count("hidden_size", 4096), heads = count("num_attention_heads", 32);
    accept_only("hidden_act", {"silu", "swish"});
    for (const char* key : {"attention_bias", "mlp_bias", "rope_interleaved"}) accept_only(key, {false});
    accept_only("head_dim", {dim / larger(heads, 1)});
    accept_only("partial_rotary_factor", {1});
    double theta = number("rope_theta", 10000);
    for (const char* key : {"rope_scaling", "rope_parameters"}) {
      if (!has(key)) continue;
      const ConfigReader rope(json_.at(key), path_);
      for (const char* name : {"rope_type", "type"}) rope.accept_only(name, {"default"}, std::string(key) + ".");
      rope.accept_only("partial_rotary_factor", {1});
      theta = rope.number("rope_theta", theta);
    }
    return {.vocab = count("vocab_size", 32000),
            .context = count("max_position_embeddings", 2048),
            .layers = count("num_hidden_layers", 32),
            .dim = dim,
            .heads = heads,
            .kv_heads = count("num_key_value_heads", heads),
            .hidden = count("intermediate_size", 11008),
            .ffn = "swiglu",
            .norm_eps = number("rms_norm_eps", 1e-6),
            .rope_theta = theta,
            .tie_embeddings = false};
  }

  std::string variant(const std::string& key) const {
    auto text = json_.at(key).get<std::string>();
    if (!has(key + "_options")) return text;
    for (const auto& [name, value] : json_.at(key + "_options").get_ref<const Json::object_t&>()) {
      text += ":" + name + "=" + (value.is_string() ? value.get<std::string>() : value.dump());
    }
    return text;
  }

  bool has(const std::string& key) const { return json_.contains(key) && !json_.at(key).is_null(); }

  Index count(const char* key, Index fallback) const {
    if (!has(key)) return fallback;
    if (json_.at(key) == 0) reject_file(path_, "{} must not be 0", key);
    return json_count(json_.at(key), key, path_);
  }

  double number(const char* key, double fallback) const {
    if (has(key) && !json_.at(key).is_number()) reject_file(path_, "{} must be a number", key);
    return has(key) ? json_.at(key).get<double>() : fallback;
  }

  /// A setting that we do not implement is refused by name.
  void accept_only(const char* key, std::initializer_list<Json> values, const std::string& parent = "") const {
    if (!has(key) || std::find(values.begin(), values.end(), json_.at(key)) != values.end()) return;
    reject_file(path_, "{}{} = {:.60} is not supported", parent, key, json_.at(key).dump());
  }

  const Json& json_;
  const io::Path& path_;
};

}  // namespace gradus::detail

namespace gradus::io {

inline nn::GptConfig load_config(const Path& folder) {
  const Path path = folder / "config.json";
  return detail::with_json_file(path,
                                [&](const detail::Json& json) { return detail::ConfigReader(json, path).read(); });
}

}  // namespace gradus::io
