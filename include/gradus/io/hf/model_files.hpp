#pragma once

// What a saved model holds beside its weights: config.json, the tokenizer, and the files of its source.

#include <map>
#include <optional>
#include <string>

#include "gradus/io/hf/model_source.hpp"

namespace gradus {

namespace io {

struct ModelExtras {
  /// The id that ends a text. Generation stops there, beside the source's own end tokens.
  std::optional<Index> end_of_text{};
  std::map<std::string, std::string> files{};  ///< More files by name, such as tokenizer.json.
  /// Whose config and files are kept; by default the folder that the model was loaded from.
  std::optional<ModelSource> source{};
  /// "F32", "BF16" or "F16" for all weights. By default each keeps its source's type if that rounds nothing.
  std::string dtype{};
  Metadata notes{};                              ///< For model.safetensors
  detail::Json config = detail::Json::object();  ///< More keys for config.json. A null removes one.
};

}  // namespace io

namespace detail {

using ModelFiles = std::map<std::string, std::string>;

inline Json json_among(const ModelFiles& files, const std::string& name) {
  return files.contains(name) ? with_json(files.at(name), name, [](const Json& json) { return json; })
                              : Json::object();
}

/// `transformers` stops at the ids of generation_config.json, or else at those of config.json.
inline void add_stop_id(ModelFiles& files, const Json& config, Index id) {
  Json generation = json_among(files, "generation_config.json"), ids = Json::array();
  const Json own = generation.value("eos_token_id", Json());
  for (const Json& known : own.empty() ? config.value("eos_token_id", Json()) : own) ids.push_back(known);
  const bool is_in_effect = !own.empty() || generation.empty();
  if (std::find(ids.begin(), ids.end(), id) == ids.end()) {
    ids.push_back(id);
  } else if (is_in_effect) {
    return;
  }
  generation["eos_token_id"] = ids;
  files["generation_config.json"] = generation.dump(2) + "\n";
}

/// For the type qwen2, AutoTokenizer builds Qwen's own steps in place of those of tokenizer.json. This key has it
/// read the file. It names no code, and a loader takes its trust only from its caller.
inline void keep_own_tokenizer_steps(ModelFiles& files) {
  Json settings = json_among(files, "tokenizer_config.json");
  if (settings.value("tokenizer_class", Json()) != "PreTrainedTokenizerFast" || settings.contains("auto_map"))
    return;
  settings["trust_remote_code"] = true;
  files["tokenizer_config.json"] = settings.dump(2) + "\n";
}

/// The text of config.json, and the other files. `extras.dtype` is the type for `transformers` to load, if not the
/// source's.
inline ModelFiles files_beside_weights(const nn::GptConfig& model, const io::ModelExtras& extras) {
  Json config = extras.source ? config_after(*extras.source, model) : config_to_json(model);
  ModelFiles files = extras.files;
  if (extras.source) {
    files.insert(extras.source->files.begin(), extras.source->files.end());
    if (extras.end_of_text) add_stop_id(files, config, *extras.end_of_text);
  } else {
    config["bos_token_id"] = config["eos_token_id"] = extras.end_of_text ? Json(*extras.end_of_text) : Json();
  }
  if (config.at("model_type") == "qwen2" && !config.contains("gradus_from_published"))
    keep_own_tokenizer_steps(files);

  const std::map<std::string, std::string> names{
      {"F64", "float64"}, {"F32", "float32"}, {"BF16", "bfloat16"}, {"F16", "float16"}};
  if (names.contains(extras.dtype)) {
    if (config.contains("dtype")) config["dtype"] = names.at(extras.dtype);
    if (config.contains("torch_dtype") || !config.contains("dtype")) config["torch_dtype"] = names.at(extras.dtype);
  }
  config.merge_patch(extras.config);
  config["gradus_version"] = GRADUS_VERSION;
  config["gradus_files"] = Json::object();
  for (const auto& [name, bytes] : files) config["gradus_files"][name] = mark_of_copy(bytes);
  files.emplace("config.json", config.dump(2) + "\n");
  return files;
}

}  // namespace detail
}  // namespace gradus
