#pragma once

// Finds a model's tensors in its safetensors file or shards.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "gradus/io/hf/shard_index.hpp"
#include "gradus/io/hf/weight_names.hpp"
#include "gradus/io/safetensors.hpp"
#include "gradus/ops/join.hpp"

namespace gradus::detail {

/// A model folder's tensors, in one file or in shards.
class WeightFiles {
 public:
  explicit WeightFiles(const io::Path& folder, bool verifies = true) : path_(folder / kWeightsFile) {
    std::set<std::string> names{kWeightsFile};
    if (!exists(path_) && exists(folder / kShardIndexFile)) {
      names = shard_names(path_ = folder / kShardIndexFile);
    } else if (!exists(path_) && exists(folder / "pytorch_model.bin")) {
      reject_file(folder, "its weights are a Python pickle; save the model again as model.safetensors");
    }
    for (const std::string& file_name : names) {
      const io::Safetensors& file = files_.emplace_back(folder / file_name);
      if (verifies) file.verify_checksum_if_any();
      for (const std::string& name : file.names()) {
        if (!file_index_.emplace(name, files_.size() - 1).second) reject_file(path_, "two shards hold '{}'", name);
      }
    }
  }

  bool contains(const std::string& name) const { return file_index_.contains(name); }

  const io::Safetensors& holding(const std::string& name) const {
    if (!contains(name)) reject_file(path_, "there is no tensor called '{}'", name);
    return files_[file_index_.at(name)];
  }

  /// Each tensor's stored type, by its name without "model." or "transformer.".
  std::map<std::string, std::string> dtypes(const std::string& prefix) const {
    std::map<std::string, std::string> all;
    for (const auto& [name, place] : file_index_)
      all[name.substr(name.starts_with(prefix) ? prefix.size() : 0)] = files_[place].dtype(name);
    return all;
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
    for (const auto& [name, place] : file_index_) {
      if (used.contains(name) || is_derived_table(name)) continue;
      reject_file(files_[place].path(), "config.json describes a model with no place for the tensor '{}'", name);
    }
  }

 private:
  io::Path path_;
  std::vector<io::Safetensors> files_;
  std::map<std::string, std::size_t> file_index_;
};

/// The q, k and v of `state` that GPT-2 stores as the one tensor `stored_name`.
template <std::floating_point P, Device D>
std::vector<Tensor<P, D>> qkv_parts(const nn::State<P, D>& state, const std::string& stored_name) {
  std::vector<Tensor<P, D>> parts(3);
  for (const auto& entry : state) {
    const WeightPlace place = gpt2_place(entry.name);
    if (place.third >= 0 && place.name == stored_name && entry.value.index() == 0)
      parts[static_cast<std::size_t>(place.third)] = std::get<0>(entry.value);
  }
  for (const auto& part : parts) {
    require(part.defined(), "weights", "'{}' needs a model with q_proj, k_proj and v_proj", stored_name);
    require(part.shape() == parts.front().shape(), "weights",
            "'{}' needs q_proj, k_proj and v_proj of one shape; got {} and {}", stored_name, parts.front().shape(),
            part.shape());
  }
  return parts;
}

/// Reads straight into the parts if they lie one after another in memory, and through a copy otherwise.
template <std::floating_point P, Device D>
void read_qkv(const io::Safetensors& file, const std::string& name, const std::vector<Tensor<P, D>>& parts,
              bool is_transposed) {
  const auto whole = cat_view(parts);
  file.read_into(name, is_transposed ? whole.transpose() : whole);
  if (Internals::storage(whole) == Internals::storage(parts.front())) return;
  Index start = 0;
  for (const auto& part : parts) {
    part.copy_(whole.slice(0, start, start + part.size(0)));
    start += part.size(0);
  }
}

}  // namespace gradus::detail
