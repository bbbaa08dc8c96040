#pragma once

// Reads a model's config.json as `transformers` does, or refuses it by name.

#include <set>
#include <string>
#include <vector>

#include "gradus/io/hf/config_migration.hpp"
#include "gradus/io/hf/model_families.hpp"
#include "gradus/nn/gpt/rope_scaling.hpp"

namespace gradus::detail {

/// Format 2 is a "gradus" model with switches that format 1 did not have.
inline constexpr Index kModelFormat = 3;

/// Reads a config.json with the defaults of `transformers`. Dropout is left at 0: it is a choice of training.
class ConfigReader {
 public:
  ConfigReader(const Json& json, const io::Path& path) : json_(json), path_(path) {}

  nn::GptConfig read() const {
    if (count("gradus_format", 0) > kModelFormat) reject_file(path_, "a newer Gradus wrote this model; upgrade");
    if (!has("model_type")) reject_file(path_, "model_type is missing");
    const auto type = json_.at("model_type").get<std::string>();
    if (type != "gpt2" && type != "gradus" && family_called(type) == nullptr) {
      std::string known = "gpt2";
      for (const Family& family : kFamilies) known.append(", ").append(family.type);
      reject_file(path_, "model_type = \"{:.40}\" is not supported; these are: {}", type, known);
    }
    for (const char* key : {"quantization_config", "attention_chunk_size", "per_layer_config"})
      accept_only(key, {});
    accept_only("is_causal", {true});
    nn::GptConfig config = type == "gpt2" ? gpt2() : llama_like(family_called(type));
    config.init_deviation = number("initializer_range", 0.02);
    config.tie_embeddings = flag("tie_word_embeddings", type == "gpt2");
    if (type == "gradus") {
      config.arch = has("arch") ? json_.at("arch").get<std::string>() : "";
      config.ffn = variant("ffn");
      config.attention = variant("attention");
      if (has("stack")) config.stack = variant("stack");
    }
    try {
      config.rope_scaling = resolve_rope_scaling(config.rope_scaling);
      return config.with_defaults();
    } catch (const Error& error) {
      reject_file(path_, "{}", error.reason());
    }
  }

  /// After `read`: the keys that are set, that it did not look at, and that are not known to leave the logits
  /// alone.
  std::vector<std::string> unknown_keys() const {
    static const std::set<std::string> harmless{"architectures",
                                                "transformers_version",
                                                "transformers.js_config",
                                                "dtype",
                                                "torch_dtype",
                                                "use_cache",
                                                "id2label",
                                                "label2id",
                                                "problem_type",
                                                "task_specific_params",
                                                "return_dict",
                                                "n_ctx",
                                                "tokenizer_class",
                                                "pretraining_tp",
                                                "is_llama_config",
                                                "reorder_and_upcast_attn",
                                                "max_window_layers",
                                                "unsloth_version",
                                                "unsloth_fixed",
                                                "gradient_checkpointing",
                                                "output_past",
                                                "max_length",
                                                "is_decoder"};
    std::vector<std::string> keys;
    for (const auto& [key, value] : json_.items()) {
      const bool is_harmless = harmless.contains(key) || key.starts_with('_') || key.starts_with("gradus_") ||
                               key.starts_with("summary_") || key.ends_with("_token_id") ||
                               key.ends_with("_pdrop") || key.ends_with("dropout");
      if (!is_harmless && !seen_.contains(key) && !value.empty() && value != false && value != 0)
        keys.push_back(key);
    }
    return keys;
  }

 private:
  nn::GptConfig gpt2() const {
    accept_only("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
    accept_only("scale_attn_weights", {true});
    for (const char* key : {"scale_attn_by_inverse_layer_idx", "add_cross_attention"}) accept_only(key, {false});
    accept_only("pruned_heads", {Json::object()});
    for (const char* key : {"sliding_window", "layer_types"}) accept_only(key, {});
    const Index dim = count("hidden_size", count("n_embd", 768));  // Llama's names win over GPT-2's own.
    return {.arch = "gpt2",
            .vocab = count("vocab_size", 50257),
            .context = count("max_position_embeddings", count("n_positions", 1024)),
            .layers = count("num_hidden_layers", count("n_layer", 12)),
            .dim = dim,
            .heads = count("num_attention_heads", count("n_head", 12)),
            .hidden = count("n_inner", 4 * dim),
            .ffn = "gelu",
            .norm_eps = number("layer_norm_epsilon", 1e-5)};
  }

  /// `family` is null for the type "gradus".
  nn::GptConfig llama_like(const Family* family) const {
    const Family& usual = family != nullptr ? *family : kFamilies.front();
    accept_only("hidden_act", {"silu", "swish"});
    for (const char* key : {"mlp_bias", "rope_interleaved"}) accept_only(key, {false});
    nn::GptConfig config{
        .vocab = count("vocab_size", usual.vocab),
        .context = count("max_position_embeddings", usual.context),
        .layers = count("num_hidden_layers", 32),
        .dim = count("hidden_size", 4096),
        .heads = count("num_attention_heads", 32),
        .kv_heads = count("num_key_value_heads", json_.contains("num_key_value_heads") ? 0 : usual.kv_heads),
        .hidden = count("intermediate_size", usual.hidden),
        .ffn = "swiglu",
        .norm_eps = number("rms_norm_eps", 1e-6),
        .head_size = count("head_dim", usual.head_size)};
    if (family == nullptr) {
      config.qkv_bias = flag("qkv_bias", false);
      config.out_bias = flag("out_bias", false);
      config.qk_norm = flag("qk_norm", false);
      config.embedding_norm = flag("embedding_norm", false);
      config.bigrams = count("bigrams", 0);
      config.key_offset = flag("key_offset", false);
      config.value_embeddings = flag("value_embeddings", false);
    } else {
      if (family->bias == Family::Bias::kNone) accept_only("attention_bias", {false});
      config.out_bias = flag("attention_bias", false) && family->bias == Family::Bias::kAllIfSet;
      config.qkv_bias = config.out_bias || family->bias == Family::Bias::kQkv;
      config.qk_norm = family->qk_norm;
    }
    read_rope(config);
    read_window(config, family != nullptr ? family->window : Family::Window::kByLayer);
    return config;
  }

  void read_rope(nn::GptConfig& config) const {
    accept_only("partial_rotary_factor", {1});
    config.rope_theta = number("rope_theta", 10000);
    const bool has_new_form = has("rope_parameters");
    const bool has_old_form = has("rope_scaling") && !json_.at("rope_scaling").empty();
    if (!has_old_form && !has_new_form) return;
    const std::string key = has_old_form ? "rope_scaling" : "rope_parameters";
    if (!json_.at(key).is_object()) reject_file(path_, "{} must be an object", key);
    const ConfigReader rope(json_.at(key), path_);
    const char* type_key = rope.has("rope_type") ? "rope_type" : "type";
    rope.accept_only(type_key, {"default", "linear", "llama3"}, key + ".");
    rope.accept_only("partial_rotary_factor", {1}, key + ".");
    for (const char* layers : {"full_attention", "sliding_attention"}) rope.accept_only(layers, {}, key + ".");
    config.rope_theta = rope.number("rope_theta", config.rope_theta);
    if (!rope.has(type_key) || json_.at(key).at(type_key) == "default") return;
    json_.at(key).at(type_key).get_to(config.rope_scaling);
    const bool is_llama3 = config.rope_scaling == "llama3";
    for (const std::string name : {"factor", "low_freq_factor", "high_freq_factor"}) {
      if (!is_llama3 && name != "factor") break;
      if (!rope.has(name)) reject_file(path_, "{}.{} is missing", key, name);
      config.rope_scaling += fmt::format(":{}={}", name, rope.number(name.c_str(), 0));
    }
    // A linear factor stretches max_position_embeddings. A model of ours knows the context that it was made for.
    const double stretched = static_cast<double>(config.context) * std::max(rope.number("factor", 1), 1.0);
    if (!is_llama3) config.context = count("gradus_context", static_cast<Index>(std::min(stretched, 0x1p24)));
    const char* original = "original_max_position_embeddings";
    if (is_llama3)
      config.rope_scaling += fmt::format(":{}={}", original, count(original, rope.count(original, config.context)));
  }

  void read_window(nn::GptConfig& config, Family::Window kind) const {
    const bool is_by_layer = kind == Family::Window::kByLayer;
    const bool is_listed = has("layer_types"), is_set = has("sliding_window");
    if (!is_by_layer || flag("use_sliding_window", false))
      config.window =
          count("sliding_window", json_.contains("sliding_window") || kind == Family::Window::kNone ? 0 : 4096);
    if (kind == Family::Window::kNone && is_set) {
      // Llama has no window in `transformers`, but its cache has one when this key is set.
      if (std::exchange(config.window, 0) < config.context) accept_only("sliding_window", {});
    }
    if (is_listed && std::ssize(json_.at("layer_types")) != config.layers)
      reject_file(path_, "layer_types must have an entry for each of {} layers", config.layers);
    const Index first_sliding = is_by_layer && json_.contains("max_window_layers")
                                    ? json_count(json_.at("max_window_layers"), "max_window_layers", path_)
                                    : (is_by_layer ? 28 : 0);
    std::string pattern;
    for (Index layer = 0; layer < smaller(config.layers, 4096); ++layer) {
      const char* usual = config.window > 0 && layer >= first_sliding ? "sliding_attention" : "full_attention";
      const Json type = is_listed ? json_.at("layer_types").at(static_cast<std::size_t>(layer)) : Json(usual);
      const bool may_differ = is_by_layer && config.window > 0;
      if (type != usual && !(may_differ && (type == "full_attention" || type == "sliding_attention")))
        reject_file(path_, "layer_types has {:.40}, which is not supported with the other settings", type.dump());
      pattern += type == "sliding_attention" ? 'S' : 'L';
    }
    if (pattern.find('S') == std::string::npos) config.window = 0;
    if (config.window > 0 && pattern.find('L') != std::string::npos) config.window_pattern = pattern;
  }

  std::string variant(const std::string& key) const {
    if (!has(key)) reject_file(path_, "{} is missing", key);
    auto text = json_.at(key).get<std::string>();
    if (!has(key + "_options")) return text;
    for (const auto& [name, value] : json_.at(key + "_options").get_ref<const Json::object_t&>()) {
      text += ":" + name + "=" + (value.is_string() ? value.get<std::string>() : value.dump());
    }
    return text;
  }

  bool has(const std::string& key) const {
    seen_.insert(key);
    return json_.contains(key) && !json_.at(key).is_null();
  }

  bool flag(const char* key, bool fallback) const {
    if (has(key) && !json_.at(key).is_boolean()) reject_file(path_, "{} must be true or false", key);
    return has(key) ? json_.at(key).get<bool>() : fallback;
  }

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
  mutable std::set<std::string> seen_;
};

}  // namespace gradus::detail

namespace gradus::io {

inline nn::GptConfig load_config(const Path& folder) {
  const Path path = folder / "config.json";
  return detail::with_json(detail::read_config_json(folder).dump(), path,
                           [&](const detail::Json& json) { return detail::ConfigReader(json, path).read(); });
}

}  // namespace gradus::io
