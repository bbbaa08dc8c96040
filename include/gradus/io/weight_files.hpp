#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "gradus/io/safetensors.hpp"
#include "gradus/io/shard_index.hpp"
#include "gradus/io/weight_names.hpp"

namespace gradus::detail {

/// A model folder's tensors, in one file or in shards.
class WeightFiles {
 public:
  explicit WeightFiles(const io::Path& folder) : path_(folder / kWeightsFile) {
    std::set<std::string> names{kWeightsFile};
    if (!exists(path_) && exists(folder / kShardIndexFile)) {
      names = shard_names(path_ = folder / kShardIndexFile);
    } else if (!exists(path_) && exists(folder / "pytorch_model.bin")) {
      reject_file(folder, "its weights are a Python pickle; save the model again as model.safetensors");
    }
    for (const std::string& file_name : names) {
      const io::Safetensors& file = files_.emplace_back(folder / file_name);
      file.verify_checksum_if_any();
      for (const std::string& name : file.names()) {
        if (!places_.emplace(name, files_.size() - 1).second) reject_file(path_, "two shards hold '{}'", name);
      }
    }
  }

  bool contains(const std::string& name) const { return places_.contains(name); }

  const io::Safetensors& holding(const std::string& name) const {
    if (!contains(name)) reject_file(path_, "there is no tensor called '{}'", name);
    return files_[places_.at(name)];
  }

  /// Tied weights may be stored under either name, or under both.
  std::string one_of_tied(const std::string& first, const std::string& second) const {
    if (!contains(second)) return first;
    if (contains(first) && holding(first).stored_bytes(first) != holding(second).stored_bytes(second)) {
      reject_file(path_, "'{}' and '{}' differ, but config.json has tie_word_embeddings", first, second);
    }
    return contains(first) ? first : second;
  }

  void reject_all_but(const std::set<std::string>& used) const {
    for (const auto& [name, place] : places_) {
      if (used.contains(name) || is_derived_table(name)) continue;
      reject_file(files_[place].path(), "config.json describes a model with no place for the tensor '{}'", name);
    }
  }

 private:
  io::Path path_;
  std::vector<io::Safetensors> files_;
  std::map<std::string, std::size_t> places_;
};

}  // namespace gradus::detail
