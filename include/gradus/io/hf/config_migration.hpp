#pragma once

// The one place that knows the config.json of earlier releases. It spells out what their defaults meant.

#include "gradus/io/json.hpp"
#include "gradus/io/own_files.hpp"
#include "gradus/io/staged_files.hpp"

namespace gradus::detail {

/// A model of 0.1 has "gradus_format" and no "gradus_version".
inline Json migrated_config(Json config, const io::Path& folder) {
  if (!config.contains("gradus_format") || config.contains("gradus_version")) return config;
  if (config.value("ffn", Json()) == "dsmfn" && config["ffn_options"].is_object()) {
    config["ffn_options"].emplace("router_lr", "0");
    config["ffn_options"].emplace("router_gain", "1");
  }
  // Only the run around it knows whether its texts had a start token.
  config["gradus_special_tokens"] =
      Signature{kRunConfig.start, "\nspecial-tokens = true\n"}(folder / ".." / "config.toml");
  const bool scales_rope = config.value("rope_scaling", Json()).is_object() || config.contains("rope_parameters");
  if (scales_rope && config.contains("max_position_embeddings"))
    config["gradus_context"] = config["max_position_embeddings"];
  return config;
}

/// A model folder's config.json, as this release would have written it.
inline Json read_config_json(const io::Path& folder) {
  require_whole_model(folder);
  return with_json_file(folder / "config.json", [&](const Json& json) { return migrated_config(json, folder); });
}

}  // namespace gradus::detail
