#pragma once

// Writes a model's config.json, in the form of `transformers` wherever that has the same model.

#include <string>

#include "gradus/io/hf/model_families.hpp"
#include "gradus/io/json.hpp"
#include "gradus/nn/variant.hpp"

namespace gradus::detail {

/// `family` is null for the type "gradus".
inline Json switches_to_json(const nn::GptConfig& config, const Family* family) {
  Json json = Json::object();
  if (config.head_size > 0 || (family != nullptr && family->head_size > 0)) json["head_dim"] = config.head_dim();
  if (const nn::Variant scaling(config.rope_scaling); !scaling.name().empty()) {
    json["rope_scaling"]["rope_type"] = scaling.name();
    if (scaling.name() == "linear") json["gradus_context"] = config.context;
    for (const nn::Option& option : scaling.options()) {
      const bool is_size = option.name.starts_with("original");
      json["rope_scaling"][option.name] = Json::parse(option.value);
      if (!is_size) json["rope_scaling"][option.name] = scaling.number(option.name, 0, 1e12);
    }
  }
  if (family == nullptr && has_later_switches(config))
    json.update({{"qkv_bias", config.qkv_bias}, {"out_bias", config.out_bias}, {"qk_norm", config.qk_norm}});
  if (has_own_switches(config)) {
    json.update({{"embedding_norm", config.embedding_norm},
                 {"key_offset", config.key_offset},
                 {"value_embeddings", config.value_embeddings}});
    if (config.bigrams > 0) json["bigrams"] = config.bigrams;
  }
  if (family != nullptr && config.out_bias) json["attention_bias"] = true;
  if (family != nullptr && family->window == Family::Window::kAll) {
    json["sliding_window"] = config.window > 0 ? Json(config.window) : Json();
  } else if (config.window > 0) {
    json.update({{"use_sliding_window", true}, {"sliding_window", config.window}});
    for (Index layer = 0; layer < config.layers; ++layer)
      json["layer_types"].push_back(config.window_of(layer) > 0 ? "sliding_attention" : "full_attention");
  }
  return json;
}

/// The first version of the format that has all of the model's settings. Earlier readers refuse a later one.
inline int format_of(const nn::GptConfig& config) {
  if (config.stack != "standard") return 3;
  return model_type(config) == "gradus" && has_later_switches(config) ? 2 : 1;
}

/// The config must be a resolved one.
inline Json config_to_json(const nn::GptConfig& config) {
  Json json{{"model_type", model_type(config)},
            {"gradus_format", format_of(config)},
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
  const Family* family = family_called(model_type(config));
  json.update(switches_to_json(config, family));
  if (family != nullptr) {
    json.update({{"architectures", Json::array({family->architecture})}, {"hidden_act", "silu"}});
    return json;
  }
  json["arch"] = config.arch;
  for (const auto& [key, text] : {std::pair<std::string, std::string>{"ffn", config.ffn},
                                  {"attention", config.attention},
                                  {"stack", config.stack}}) {
    if (key == "stack" && text == "standard") continue;
    const nn::Variant variant(text);
    json[key] = variant.name();
    for (const nn::Option& option : variant.options()) json[key + "_options"][option.name] = option.value;
  }
  return json;
}

}  // namespace gradus::detail
