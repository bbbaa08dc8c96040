#pragma once

// What a fine-tuned model keeps of the folder that it came from.

#include <map>
#include <string>

#include "gradus/io/hf/config_writer.hpp"
#include "gradus/io/hf/model_config.hpp"
#include "gradus/io/hf/weight_files.hpp"
#include "gradus/io/own_files.hpp"

namespace gradus {
namespace io {

/// All of a model folder but the values of its weights.
struct ModelSource {
  std::string config;                         ///< The text of config.json
  std::map<std::string, std::string> files;   ///< The tokenizer, the chat templates and generation_config.json
  std::map<std::string, std::string> dtypes;  ///< Of each tensor

  static ModelSource read(const Path& folder) {
    const std::string prefix = detail::weight_prefix(detail::model_type(load_config(folder)));
    ModelSource source{
        detail::read_config_json(folder).dump(), {}, detail::WeightFiles(folder, false).dtypes(prefix)};
    for (const std::string& name : detail::companion_files(folder))
      source.files[name] = detail::MappedFile(folder / name).bytes();
    return source;
  }
};

}  // namespace io

namespace detail {

/// The source's config.json, if `config` is still that model but for its context. Otherwise our own, with the
/// source's token ids and our own keys.
inline Json config_after(const io::ModelSource& source, const nn::GptConfig& config) {
  return with_json(source.config, "config.json", [&](const Json& stored) {
    const io::Path path = "config.json";
    nn::GptConfig before = ConfigReader(stored, path).read();
    const bool has_new_context = std::exchange(before.context, config.context) != config.context;
    before.init_deviation = config.init_deviation;
    before.dropout = config.dropout;
    Json own = config_to_json(config), kept = stored;
    if (stored.at("model_type") == "gradus" || config_to_json(before) != own) {
      for (const auto& [key, value] : stored.items()) {
        const bool is_ours = key.starts_with("gradus_") && key != "gradus_format" && key != "gradus_context";
        if (key.ends_with("_token_id") || is_ours) own[key] = value;
      }
      kept = own;
    } else if (has_new_context) {
      kept[config.is_gpt2() && !stored.contains("max_position_embeddings") ? "n_positions"
                                                                           : "max_position_embeddings"] =
          config.context;
      if (own.contains("gradus_context")) kept["gradus_context"] = config.context;
      if (own.contains("rope_scaling") && !stored.contains("original_max_position_embeddings")) {
        for (const char* key : {"rope_scaling", "rope_parameters"}) {  // Its default was the old context.
          if (kept.value(key, Json()).is_object() && !kept[key].empty()) kept[key].update(own["rope_scaling"]);
        }
      }
    }
    kept["gradus_format"] = own["gradus_format"];
    if (!stored.contains("gradus_format") || stored.contains("gradus_from_published"))
      kept["gradus_from_published"] = true;
    return kept;
  });
}

}  // namespace detail
}  // namespace gradus
