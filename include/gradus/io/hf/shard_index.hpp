#pragma once

// Reads the index of a model whose weights are split over several safetensors files.

#include <set>
#include <string>

#include "gradus/io/json.hpp"

namespace gradus::detail {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";

/// The files that a shard index lists. They must lie beside it.
inline std::set<std::string> shard_names(const io::Path& index) {
  return with_json_file(index, [&](const Json& json) {
    std::set<std::string> names;
    for (const Json& entry : json.at("weight_map")) {
      const auto name = entry.get<std::string>();
      if (name.find('/') != std::string::npos || !name.ends_with(".safetensors")) {
        reject_file(index, "a shard must be a .safetensors file in the same folder; got '{:.80}'", name);
      }
      names.insert(name);
    }
    if (names.empty()) reject_file(index, "it lists no shards");
    return names;
  });
}

}  // namespace gradus::detail
