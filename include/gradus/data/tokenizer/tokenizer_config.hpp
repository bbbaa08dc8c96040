#pragma once

// Gathers what the files beside a tokenizer.json say about it.

#include <string>
#include <vector>

#include "gradus/io/json.hpp"

namespace gradus::detail {

/// The ids at which `transformers` stops generating: those of generation_config.json, or else of config.json.
inline std::vector<Index> eos_token_ids(const io::Path& folder) {
  std::vector<Index> ids;
  for (const char* name : {"generation_config.json", "config.json"}) {
    if (!ids.empty()) break;
    for (const Json& id : json_if_present(folder / name).value("eos_token_id", Json()))
      ids.push_back(json_count(id, "eos_token_id", folder / name));
  }
  return ids;
}

/// As the text of one tokenizer_config.json. If none names an eos_token, that is the id from a model's config.
inline std::string tokenizer_config_in(const io::Path& folder) {
  Json config = json_if_present(folder / "tokenizer_config.json");
  if (!config.contains("added_tokens_decoder")) {  // The older form
    config.update(json_if_present(folder / "special_tokens_map.json"));
    const Json added = json_if_present(folder / "added_tokens.json");
    for (const auto& [content, id] : added.items())
      config["added_tokens_decoder"][id.dump()] = {{"content", content}, {"normalized", true}};
  }
  const bool is_model = exists(folder / "model.safetensors") || exists(folder / "model.safetensors.index.json");
  if (config["eos_token"].is_null() && is_model) {
    if (const std::vector<Index> ids = eos_token_ids(folder); !ids.empty()) config["eos_token"] = ids.front();
  }
  return config.dump();
}

}  // namespace gradus::detail
