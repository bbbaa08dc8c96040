#pragma once

// A Gpt as a Hugging Face folder: config.json and model.safetensors, or the shards of that.

#include <map>
#include <optional>
#include <set>
#include <string>

#include "gradus/io/hf/model_files.hpp"
#include "gradus/nn/ffn/compact.hpp"
#include "gradus/nn/ffn/dsmfn_config.hpp"
#include "gradus/nn/gpt.hpp"
#include "gradus/nn/lora.hpp"

namespace gradus {

namespace detail {

template <class Model>
concept ExtendsGpt = std::derived_from<Model, nn::GptSettings> &&
                     !std::same_as<Model, nn::Gpt<typename Model::value_type, typename Model::device_type>>;

inline constexpr const char* kSeparatorKey = "gradus_document_separator";

inline std::optional<Index> stored_separator(const io::Path& folder) {
  const Json id = read_config_json(folder).value(kSeparatorKey, Json());
  return id.is_null() ? std::nullopt : std::optional(json_count(id, kSeparatorKey, folder / "config.json"));
}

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

/// x as it comes back from a file that holds it in `dtype`.
template <std::floating_point P>
P rounded_to(std::string_view dtype, P x) {
  if (dtype == "BF16") return static_cast<float>(bf16(static_cast<float>(x)));
  if (dtype == "F16") return half_to_float(float_to_half(static_cast<float>(x)));
  return dtype == "F32" ? static_cast<float>(x) : x;
}

/// The type that the source has for a tensor, by its name in the file; or empty.
inline std::string source_dtype(const io::ModelExtras& extras, const std::string& name) {
  if (!extras.source) return "";
  const auto& dtypes = extras.source->dtypes;
  const bool is_table =
      name == "embed_tokens.weight" || name == "wte.weight";  // If tied, it may be stored as the head.
  const auto found = dtypes.find(is_table && !dtypes.contains(name) ? "lm_head.weight" : name);
  return found == dtypes.end() ? "" : found->second;
}

template <std::floating_point P, Device D>
bool is_exact_in(const std::string& dtype, const Tensor<P, D>& weights) {
  if (dtype == stored_dtype<P>() || dtype == "F64") return true;
  const auto host = dense(to_device<Cpu>(weights));
  return std::ranges::all_of(host.span(), [&](P x) { return rounded_to(dtype, x) == x; });
}

/// The entry with its layer's adapter added, if there is one.
template <std::floating_point P, Device D>
nn::StateEntry<P, D> with_adapter(nn::StateEntry<P, D> entry,
                                  const std::map<std::string, nn::Adapter<P, D>>& adapters) {
  const auto found = adapters.find(entry.name.substr(0, entry.name.rfind(".weight")));
  if (found == adapters.end()) return entry;
  const NoGrad no_grad;
  const auto& [a, b, scale] = found->second;
  entry.value = linear(b * scale, a.transpose(), {}, std::get<0>(entry.value));
  return entry;
}

/// Returns the type that all weights are exact in, unless that is the source's.
template <Floating T, Device D>
std::string save_weights(const nn::Gpt<T, D>& model, const io::Path& path, const io::ModelExtras& extras) {
  const std::string type = model_type(model.config());
  const auto adapters = adapters_of(model);
  const NoGrad no_grad;
  io::SafetensorsWriter writer;
  const auto state = stored_state(model);
  const auto merged = [&](const auto& entry) { return with_adapter(entry, adapters); };
  std::string widest = extras.dtype;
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
    std::string dtype = extras.dtype.empty() ? source_dtype(extras, place.name) : extras.dtype;
    if (extras.dtype.empty() && (dtype.empty() || !is_exact_in(dtype, weights)))
      widest = dtype = stored_dtype<Wide<T>>();
    writer.add(name, place.is_transposed ? weights.transpose() : weights, dtype);
  }
  writer.save(path, extras.notes);
  return widest;
}

/// Puts the files of `staged` in place of those in `folder`. If only the weights differ, one rename does it.
inline void replace_model(const StagedFiles& staged, const io::Path& folder, const ModelFiles& files) {
  std::vector<io::Path> replaced{folder / kWeightsFile};
  for (const auto& [name, bytes] : files) {
    if (is_regular_file(folder / name) && MappedFile(folder / name).bytes() == bytes) continue;
    create_folder((staged.path() / name).parent_path());
    io::write_file(staged.path() / name, bytes);
    replaced.push_back(folder / name);
  }
  if (replaced.size() > 1) return staged.commit(replaced);
  move_into_place(staged.path() / kWeightsFile, folder / kWeightsFile);
}

/// Whether `stored` has SwiGLU and `wanted` has DSMFN. Throws if that DSMFN would not start with the same outputs.
inline bool check_conversion(const nn::GptConfig& stored, const nn::GptConfig& wanted) {
  const nn::Variant variant(wanted.ffn);
  if (nn::Variant(stored.ffn).name() != "swiglu" || variant.name() != "dsmfn") return false;
  const nn::DsmfnConfig dsmfn(variant);
  const bool starts_dense = dsmfn.mask == nn::DsmfnConfig::Mask::kNone ||
                            (dsmfn.mask == nn::DsmfnConfig::Mask::kLearned && dsmfn.ramp_end > 0) ||
                            (dsmfn.scales_gate() && dsmfn.mask_start == 1);
  require(dsmfn.combine == Combine::kConcat && starts_dense && !dsmfn.has_full_width && !dsmfn.counts_live_units &&
              dsmfn.active == 0,
          "load",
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

/// A second model with the weights that `save_model` would store in `dtype`: rounded, and with LoRA merged in.
template <Floating T, Device D>
nn::Gpt<T, D> as_saved(const nn::Gpt<T, D>& model, const std::string& dtype) {
  nn::Gpt<T, D> copy(model.config(), nn::Init::blank());
  const auto adapters = detail::adapters_of(model);
  const auto from = detail::stored_state(model), to = detail::stored_state(copy);
  for (std::size_t i = 0; i < to.size(); ++i) {
    if (to[i].value.index() == 1) {
      std::get<1>(to[i].value).copy_(std::get<1>(from[i].value));
      continue;
    }
    auto values = std::get<0>(detail::with_adapter(from[i], adapters).value).to_vector();
    for (auto& value : values) value = detail::rounded_to(dtype, value);
    const auto& target = std::get<0>(to[i].value);
    target.copy_(Tensor<Wide<T>, D>::from(target.shape(), values));
  }
  copy.on_load();
  copy.set_document_separator(model.document_separator());
  return copy;
}

/// LoRA is merged in, and units that were pruned away are left out. A loaded model keeps the tokenizer, the
/// templates and the end tokens of its folder. After a kill, readers find the old model or the new one, or refuse
/// the folder.
template <Floating T, Device D>
void save_model(const nn::Gpt<T, D>& model, const Path& folder, const ModelExtras& extras = {}) {
  ModelExtras all = extras;
  if (!all.source && model.source()) all.source = *model.source();
  const auto stored =
      detail::removes_units(model.config()) ? detail::without_removed_units(as_saved(model, "")) : model;
  const std::optional<Index> separator = model.document_separator();
  all.config[detail::kSeparatorKey] = separator ? detail::Json(*separator) : detail::Json();

  const Path target = folder.has_filename() ? folder : folder.parent_path();
  const bool is_new = !std::filesystem::exists(target);
  const Path place = is_new ? detail::partial_path(target) : target;
  if (is_new) std::filesystem::remove_all(place);
  detail::StagedFiles::finish(place);
  {
    const detail::StagedFiles staged(place);
    all.dtype = detail::save_weights(stored, staged.path() / detail::kWeightsFile, all);
    detail::replace_model(staged, place, detail::files_beside_weights(stored.config(), all));
  }
  if (is_new) detail::move_into_place(place, target);
}

/// `load_model` would give back a plain Gpt, which computes something else.
template <class Model>
requires detail::ExtendsGpt<Model>
void save_model(const Model& /*model*/, const Path& /*folder*/, const ModelExtras& /*extras*/ = {}) {
  static_assert(!detail::ExtendsGpt<Model>,
                "a model folder holds a plain Gpt; register your change as a variant, or use io::save");
}

/// Sets a model's weights from a folder. The model may differ from the stored one in dropout, in padding, and in
/// having a shorter context. It may also have DSMFN in place of SwiGLU: then its router and mask stay as they are.
template <Floating T, Device D>
void load_weights(const nn::Gpt<T, D>& model, const Path& folder) {
  if (!detail::read_weights(model, folder)) model.on_load();  // A new mask has yet to be learned.
  model.source() = std::make_shared<const ModelSource>(ModelSource::read(folder));
  if (const auto separator = detail::stored_separator(folder)) model.set_document_separator(separator);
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
