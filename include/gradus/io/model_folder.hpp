#pragma once

// A Gpt as a Hugging Face folder: config.json and model.safetensors, or the shards of that.

#include <map>
#include <optional>
#include <set>
#include <string>

#include "gradus/io/model_config.hpp"
#include "gradus/io/weight_files.hpp"
#include "gradus/io/weight_names.hpp"
#include "gradus/nn/ffn/dsmfn_config.hpp"
#include "gradus/nn/gpt.hpp"

namespace gradus {

namespace detail {

/// What a finished model consists of: its state without dropout's counters and without the vocabulary's padding.
template <Floating T, Device D>
nn::State<Wide<T>, D> stored_state(const nn::Gpt<T, D>& model) {
  nn::State<Wide<T>, D> kept;
  for (auto& entry : model.state()) {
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

template <Floating T, Device D>
void save_weights(const nn::Gpt<T, D>& model, const io::Path& path) {
  const std::string type = model_type(model.config());
  io::SafetensorsWriter writer;
  const auto state = stored_state(model);
  for (const auto& entry : state) {
    const WeightPlace place = weight_place(entry.name, type);
    const std::string name = (place.name.starts_with("lm_head") ? "" : weight_prefix(type)) + place.name;
    if (entry.value.index() == 1) {
      writer.add(name, std::get<1>(entry.value));
      continue;
    }
    auto weights = std::get<0>(entry.value);
    if (place.third == 0) weights = cat_view(qkv_parts(state, place.name));
    if (place.third <= 0) writer.add(name, place.is_transposed ? weights.transpose() : weights);
  }
  writer.save(path);
}

/// Whether `stored` has SwiGLU and `wanted` has DSMFN. Throws if that DSMFN would not start with the same outputs.
inline bool check_conversion(const nn::GptConfig& stored, const nn::GptConfig& wanted) {
  const nn::Variant variant(wanted.ffn);
  if (nn::Variant(stored.ffn).name() != "swiglu" || variant.name() != "dsmfn") return false;
  const nn::DsmfnConfig dsmfn(variant);
  const bool starts_dense = dsmfn.mask == nn::DsmfnConfig::Mask::kNone ||
                            (dsmfn.mask == nn::DsmfnConfig::Mask::kLearned && dsmfn.ramp_end > 0);
  require(dsmfn.combine == Combine::kConcat && starts_dense, "load",
          "DSMFN can take over from SwiGLU only with combine=concat, and a mask that is learned or none; got {}",
          wanted.ffn);
  return true;
}

}  // namespace detail

namespace io {

struct ModelExtras {
  std::optional<Index> end_of_text{};          ///< Goes into config.json.
  std::map<std::string, std::string> files{};  ///< More files by name, such as tokenizer.json.
};

/// A new folder is created atomically. In an existing one, each file is replaced atomically.
template <Floating T, Device D>
void save_model(const nn::Gpt<T, D>& model, const Path& folder, const ModelExtras& extras = {}) {
  const Path target = folder.has_filename() ? folder : folder.parent_path();
  const bool is_new = !std::filesystem::exists(target);
  const Path place = is_new ? detail::partial_path(target) : target;
  if (is_new) std::filesystem::remove_all(place);
  detail::create_folder(place);

  detail::Json config = detail::config_to_json(model.config());
  config["bos_token_id"] = config["eos_token_id"] =
      extras.end_of_text ? detail::Json(*extras.end_of_text) : detail::Json();
  detail::save_weights(model, place / "model.safetensors");
  write_file(place / "config.json", config.dump(2) + "\n");
  for (const auto& [name, bytes] : extras.files) write_file(place / name, bytes);
  if (is_new) detail::move_into_place(place, target);
}

/// Sets a model's weights from a folder. The model may differ from the stored one in dropout, in padding, and in
/// having a shorter context. It may also have DSMFN in place of SwiGLU: then its router and mask stay as they are.
template <Floating T, Device D>
void load_weights(const nn::Gpt<T, D>& model, const Path& folder) {
  const nn::GptConfig stored = load_config(folder);
  const bool converts = detail::check_conversion(stored, model.config());
  const std::string type = detail::model_type(stored), prefix = detail::weight_prefix(type);
  const detail::WeightFiles files(folder);
  std::set<std::string> used;
  const auto state = detail::stored_state(model);
  for (const auto& entry : state) {
    if (converts && detail::is_only_in_dsmfn(entry.name)) continue;
    const detail::WeightPlace place = detail::weight_place(entry.name, type);
    std::string name = files.contains(place.name) ? place.name : prefix + place.name;
    if (entry.name == "embed_tokens.weight" && model.config().tie_embeddings) {
      name = files.one_of_tied(name, "lm_head.weight");
      used.insert("lm_head.weight");
    }
    used.insert(name);
    const Safetensors& file = files.holding(name);
    if (entry.value.index() == 1) {
      file.read_into(name, std::get<1>(entry.value));
      continue;
    }
    auto target = std::get<0>(entry.value);
    if (place.third >= 0) {
      const auto parts = detail::qkv_parts(state, place.name);
      if (place.third == 0) detail::read_qkv(file, name, parts, place.is_transposed);
    } else if (entry.name == "embed_positions.weight" && file.shape(name).rank() == 2 &&
               file.shape(name)[0] > target.size(0)) {
      target.copy_(file.read<Wide<T>, D>(name).slice(0, 0, target.size(0)));
    } else {
      file.read_into(name, place.is_transposed ? target.transpose() : target);
    }
  }
  files.reject_all_but(used);
  if (!converts) model.on_load();  // A new mask has yet to be learned.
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
