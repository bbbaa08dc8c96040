#pragma once

// A Gpt as a Hugging Face folder: config.json and model.safetensors, or the shards of that.

#include <map>
#include <optional>
#include <set>
#include <string>

#include "gradus/io/model_source.hpp"
#include "gradus/nn/ffn/dsmfn_config.hpp"
#include "gradus/nn/gpt.hpp"
#include "gradus/nn/lora.hpp"

namespace gradus {

namespace io {

struct ModelExtras {
  std::optional<Index> end_of_text{};          ///< Goes into config.json, unless the source's is kept.
  std::map<std::string, std::string> files{};  ///< More files by name, such as tokenizer.json.
  /// The folder that the model was loaded from. Its config, its files and the types of its weights are kept.
  std::optional<ModelSource> source{};
  std::string dtype{};  ///< "F32", "BF16" or "F16" for all weights. By default the source's, or the model's own.
  Metadata notes{};     ///< For model.safetensors
};

}  // namespace io

namespace detail {

/// What a finished model consists of: its state without dropout's counters, adapters and the vocabulary's padding.
template <Floating T, Device D>
nn::State<Wide<T>, D> stored_state(const nn::Gpt<T, D>& model) {
  nn::State<Wide<T>, D> kept;
  for (auto& entry : model.state()) {
    if (entry.name.ends_with(".lora_A.weight") || entry.name.ends_with(".lora_B.weight")) continue;
    if (auto* weights = std::get_if<0>(&entry.value)) {
      *weights = weights->detach();
      const bool has_row_for_each_token = entry.name == "embed_tokens.weight" || entry.name == "lm_head.weight";
      if (has_row_for_each_token) *weights = weights->slice(0, 0, model.config().vocab);
    } else if (entry.name.ends_with(".counter")) {
      continue;
    }
    kept.push_back(std::move(entry));
  }
  return kept;
}

/// The type to store a tensor in, by its name in the file.
inline std::string dtype_to_save(const io::ModelExtras& extras, const std::string& name, const char* own) {
  if (!extras.dtype.empty()) return extras.dtype;
  if (!extras.source) return own;
  const auto& dtypes = extras.source->dtypes;
  const bool is_table =
      name == "embed_tokens.weight" || name == "wte.weight";  // If tied, it may be stored as the head.
  const auto found = dtypes.find(is_table && !dtypes.contains(name) ? "lm_head.weight" : name);
  return found == dtypes.end() ? own : found->second;
}

/// Adapters are merged into their layers' weights, one tensor at a time.
template <Floating T, Device D>
void save_weights(const nn::Gpt<T, D>& model, const io::Path& path, const io::ModelExtras& extras) {
  const std::string type = model_type(model.config());
  const auto adapters = adapters_of(model);
  const NoGrad no_grad;
  io::SafetensorsWriter writer;
  const auto state = stored_state(model);
  const auto merged = [&](nn::StateEntry<Wide<T>, D> entry) {
    const auto found = adapters.find(entry.name.substr(0, entry.name.rfind(".weight")));
    if (found == adapters.end()) return entry;
    const auto& [a, b, scale] = found->second;
    entry.value = linear(b * scale, a.transpose(), {}, std::get<0>(entry.value));
    return entry;
  };
  for (const auto& entry : state) {
    const WeightPlace place = weight_place(entry.name, type);
    const std::string name = (place.name.starts_with("lm_head") ? "" : weight_prefix(type)) + place.name;
    if (entry.value.index() == 1) writer.add(name, std::get<1>(entry.value));
    if (entry.value.index() == 1 || place.third > 0) continue;
    nn::State<Wide<T>, D> parts{merged(entry)};
    for (const auto& other : state) {
      if (place.third == 0 && &other != &entry && gpt2_place(other.name).name == place.name)
        parts.push_back(merged(other));
    }
    const auto weights =
        place.third == 0 ? cat_view(qkv_parts(parts, place.name)) : std::get<0>(parts.front().value);
    writer.add(name, place.is_transposed ? weights.transpose() : weights,
               dtype_to_save(extras, place.name, stored_dtype<Wide<T>>()));
  }
  writer.save(path, extras.notes);
}

/// The text of config.json, and the other files.
inline std::map<std::string, std::string> files_beside_weights(const nn::GptConfig& model,
                                                               const io::ModelExtras& extras) {
  Json config = extras.source ? config_after(*extras.source, model) : config_to_json(model);
  auto files = extras.source ? extras.source->files : std::map<std::string, std::string>{};
  files.insert(extras.files.begin(), extras.files.end());
  if (extras.source) {
    config["gradus_files"] = Json::object();
    for (const auto& [name, bytes] : files) config["gradus_files"][name] = mark_of_copy(bytes);
  } else {
    config["bos_token_id"] = config["eos_token_id"] = extras.end_of_text ? Json(*extras.end_of_text) : Json();
  }
  const std::map<std::string, std::string> names{
      {"F64", "float64"}, {"F32", "float32"}, {"BF16", "bfloat16"}, {"F16", "float16"}};
  for (const char* key : {"torch_dtype", "dtype"}) {
    if (config.contains(key) && names.contains(extras.dtype)) config[key] = names.at(extras.dtype);
  }
  files.emplace("config.json", config.dump(2) + "\n");
  return files;
}

/// Whether `stored` has SwiGLU and `wanted` has DSMFN. Throws if that DSMFN would not start with the same outputs.
inline bool check_conversion(const nn::GptConfig& stored, const nn::GptConfig& wanted) {
  const nn::Variant variant(wanted.ffn);
  if (nn::Variant(stored.ffn).name() != "swiglu" || variant.name() != "dsmfn") return false;
  const nn::DsmfnConfig dsmfn(variant);
  const bool starts_dense = dsmfn.mask == nn::DsmfnConfig::Mask::kNone ||
                            (dsmfn.mask == nn::DsmfnConfig::Mask::kLearned && dsmfn.ramp_end > 0) ||
                            (dsmfn.scales_gate() && dsmfn.mask_start == 1);
  require(dsmfn.combine == Combine::kConcat && starts_dense && !dsmfn.has_full_width && dsmfn.active == 0, "load",
          "DSMFN can take over from SwiGLU only with combine=concat, a mask that starts as ones, and all branches "
          "active within its width; got {}",
          wanted.ffn);
  return true;
}

/// Returns whether it converted SwiGLU to DSMFN.
template <Floating T, Device D>
bool read_weights(const nn::Gpt<T, D>& model, const io::Path& folder) {
  const nn::GptConfig stored = io::load_config(folder);
  const bool converts = check_conversion(stored, model.config());
  const std::string type = model_type(stored), prefix = weight_prefix(type);
  const WeightFiles files(folder);
  std::set<std::string> used;
  const auto state = stored_state(model);
  for (const auto& entry : state) {
    if (converts && is_only_in_dsmfn(entry.name)) continue;
    const WeightPlace place = weight_place(entry.name, type);
    std::string name = files.contains(place.name) ? place.name : prefix + place.name;
    if (entry.name == "embed_tokens.weight" && model.config().tie_embeddings) {
      name = files.one_of_tied(name, "lm_head.weight");
      used.insert("lm_head.weight");
    }
    used.insert(name);
    const io::Safetensors& file = files.holding(name);
    if (entry.value.index() == 1) {
      file.read_into(name, std::get<1>(entry.value));
      continue;
    }
    auto target = std::get<0>(entry.value);
    if (place.third >= 0) {
      const auto parts = qkv_parts(state, place.name);
      if (place.third == 0) read_qkv(file, name, parts, place.is_transposed);
    } else if (entry.name == "embed_positions.weight" && file.shape(name).rank() == 2 &&
               file.shape(name)[0] > target.size(0)) {
      target.copy_(file.read<Wide<T>, D>(name).slice(0, 0, target.size(0)));
    } else {
      file.read_into(name, place.is_transposed ? target.transpose() : target);
    }
  }
  files.reject_all_but(used);
  return converts;
}

}  // namespace detail

namespace io {

/// A new folder is created atomically. In an existing one, each file is replaced atomically. LoRA is merged in.
template <Floating T, Device D>
void save_model(const nn::Gpt<T, D>& model, const Path& folder, const ModelExtras& extras = {}) {
  const Path target = folder.has_filename() ? folder : folder.parent_path();
  const bool is_new = !std::filesystem::exists(target);
  const Path place = is_new ? detail::partial_path(target) : target;
  if (is_new) std::filesystem::remove_all(place);
  detail::create_folder(place);

  detail::save_weights(model, place / "model.safetensors", extras);
  for (const auto& [name, bytes] : detail::files_beside_weights(model.config(), extras)) {
    detail::create_folder((place / name).parent_path());
    write_file(place / name, bytes);
  }
  if (is_new) detail::move_into_place(place, target);
}

/// Sets a model's weights from a folder. The model may differ from the stored one in dropout, in padding, and in
/// having a shorter context. It may also have DSMFN in place of SwiGLU: then its router and mask stay as they are.
template <Floating T, Device D>
void load_weights(const nn::Gpt<T, D>& model, const Path& folder) {
  if (!detail::read_weights(model, folder)) model.on_load();  // A new mask has yet to be learned.
}

/// The stored model, in eval mode.
template <Floating T = float, Device D = Cpu>
nn::Gpt<T, D> load_model(const Path& folder) {
  nn::Gpt<T, D> model(load_config(folder), nn::Init::blank());
  load_weights(model, folder);
  model.eval();
  return model;
}

}  // namespace io

}  // namespace gradus
