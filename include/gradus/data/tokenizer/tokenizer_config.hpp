#pragma once

// Gathers what the files beside a tokenizer.json say about it.

#include <map>
#include <string>
#include <vector>

#include "gradus/data/utf8.hpp"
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
  if (const io::Path file = folder / "chat_template.jinja"; exists(file)) {
    const MappedFile text(file);
    if (valid_utf8_length(text.bytes()) < text.bytes().size()) reject_file(file, "a chat template must be UTF-8");
    config["chat_template"] = text.bytes().substr(text.bytes().starts_with("\xEF\xBB\xBF") ? 3 : 0);
  }
  const bool is_model = exists(folder / "model.safetensors") || exists(folder / "model.safetensors.index.json");
  if (config["eos_token"].is_null() && is_model) {
    if (const std::vector<Index> ids = eos_token_ids(folder); !ids.empty()) config["eos_token"] = ids.front();
  }
  return config.dump();
}

/// Empty if there is none. Of a list of named ones, it is "default".
inline std::string chat_template_in(const Json& config, const io::Path& path) {
  const Json given = config.value("chat_template", Json());
  if (given.empty() || given.is_string()) return given.empty() ? "" : given.get<std::string>();
  for (const Json& entry : given) {
    if (entry.is_object() && entry.value("name", Json()) == "default" &&
        entry.value("template", Json()).is_string())
      return entry.at("template");
  }
  reject_file(path, "the chat_template beside it must be a string, or a list that has one called default");
}

inline std::map<std::string, std::string> special_names_in(const Json& config) {
  std::map<std::string, std::string> names;
  for (const char* key : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
    const Json given = config.value(key, Json()), name = given.is_object() ? given.value("content", Json()) : given;
    if (name.is_string()) names[key] = name;
  }
  return names;
}

}  // namespace gradus::detail
