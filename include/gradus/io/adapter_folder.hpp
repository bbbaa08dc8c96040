#pragma once

// A Gpt's LoRA adapter as a folder of `peft`: adapter_config.json and adapter_model.safetensors.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "gradus/io/hf/model_source.hpp"
#include "gradus/nn/gpt.hpp"
#include "gradus/nn/lora.hpp"

namespace gradus {
namespace detail {

/// One layer of the stored model, as one or more of ours. An undefined B stands for zeros.
template <std::floating_point P, Device D>
struct StoredAdapter {
  Tensor<P, D> a;
  std::vector<Tensor<P, D>> b;
};

/// By the layers' names in `transformers`.
template <Floating T, Device D>
std::map<std::string, StoredAdapter<Wide<T>, D>> stored_adapters(const nn::Gpt<T, D>& model) {
  const std::string type = model_type(model.config());
  std::map<std::string, StoredAdapter<Wide<T>, D>> all;
  for (const auto& [name, adapter] : adapters_of(model)) {
    const WeightPlace place = weight_place(name + ".", type);
    auto& stored = all[weight_prefix(type) + place.name.substr(0, place.name.size() - 1)];
    require(!stored.a.defined() || stored.a.is(adapter.a), "lora",
            "GPT-2 stores q, k and v as one layer, so its adapter needs the option joins_qkv");
    stored.a = adapter.a;
    stored.b.resize(place.third < 0 ? 1 : 3);
    stored.b[static_cast<std::size_t>(larger(place.third, 0))] = adapter.b;
  }
  require(!all.empty(), "lora", "the model has no adapter; give it one with nn::add_lora");
  return all;
}

inline constexpr const char* kBaseKey = "gradus.base";

/// Identifies the weights that an adapter adds to, whatever the model's type and context.
template <Floating T, Device D>
std::string base_checksum(const nn::Gpt<T, D>& model) {
  Checksum sum;
  for (const auto& parameter : model.parameters()) {
    if (!parameter.name.starts_with("layers.") || parameter.name.find(".lora_") != std::string::npos) continue;
    const auto host = dense(to_device<Cpu>(cast<float>(parameter.value.detach())));
    sum.add({reinterpret_cast<const char*>(host.data()), host.span().size_bytes()});
  }
  return sum.to_string();
}

inline std::string peft_name(const std::string& layer, const char* matrix) {
  return "base_model.model." + layer + ".lora_" + matrix + ".weight";
}

}  // namespace detail

namespace io {

/// The options for nn::add_lora on this layout. The targets may also have their names in `transformers`.
inline nn::LoraOptions lora_options_for(const nn::GptConfig& config, nn::LoraOptions options) {
  const std::string type = detail::model_type(config), prefix = detail::weight_prefix(type);
  options.joins_qkv = type == "gpt2";
  for (const std::string& target : std::exchange(options.targets, {})) {
    const std::size_t before = options.targets.size();
    for (Index layer = 0; layer < config.layers; ++layer) {
      for (const char* part :
           {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"}) {
        const std::string name = fmt::format("layers.{}.{}_proj", layer, part);
        const bool is_in_stored_form = type == "gpt2" || target.starts_with(prefix);
        if (is_in_stored_form && ("." + prefix + detail::weight_place(name, type).name).ends_with("." + target))
          options.targets.push_back(name);
      }
    }
    if (options.targets.size() == before) options.targets.push_back(target);
  }
  return options;
}

/// `base` names the model that the adapter belongs to, as a path, or as a name on the hub with an optional
/// @REVISION.
template <Floating T, Device D>
void save_adapter(const nn::Gpt<T, D>& model, const Path& folder, const std::string& base) {
  const std::size_t at = std::filesystem::exists(base) ? std::string::npos : base.find('@');
  const NoGrad no_grad;
  SafetensorsWriter writer;
  std::vector<std::string> targets;
  for (auto& [layer, stored] : detail::stored_adapters(model)) {
    for (auto& part : stored.b) {
      if (!part.defined()) part = zeros<Wide<T>, D>({model.config().dim, stored.a.size(0)});
    }
    writer.add(detail::peft_name(layer, "A"), stored.a);
    writer.add(detail::peft_name(layer, "B"), cat(stored.b));
    targets.push_back(layer);
  }
  const auto first = detail::adapters_of(model).begin()->second;
  const detail::Json config{
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"base_model_name_or_path", shareable_path(base.substr(0, at))},
      {"revision", at == std::string::npos ? detail::Json() : detail::Json(base.substr(at + 1))},
      {"r", first.a.size(0)},
      {"lora_alpha", first.scale * static_cast<double>(first.a.size(0))},
      {"target_modules", targets},
      {"fan_in_fan_out", detail::model_type(model.config()) == "gpt2"}};
  const std::string text = config.dump(2, ' ', false, detail::Json::error_handler_t::replace) + "\n";
  detail::create_folder(folder);
  writer.save(folder / detail::kAdapterFiles[1],
              {{"gradus.config", detail::mark_of_copy(text)}, {detail::kBaseKey, detail::base_checksum(model)}});
  write_file(folder / detail::kAdapterFiles[0], text);
}

/// The rank, alpha and layers of a stored adapter. Anything but plain LoRA is refused by name.
inline nn::LoraOptions load_adapter_config(const Path& folder) {
  detail::require_whole_model(folder);
  const Path path = folder / detail::kAdapterFiles[0];
  nn::LoraOptions options = detail::with_json_file(path, [&](const detail::Json& json) {
    const auto refuse = [&](const std::string& key) {
      detail::reject_file(path, "{} = {:.60} is not supported", key, json.at(key).dump());
    };
    if (json.at("peft_type") != "LORA") refuse("peft_type");
    if (json.value("bias", "none") != "none") refuse("bias");
    const detail::Json start = json.value("init_lora_weights", detail::Json(true));
    if (!start.is_boolean() && start != "gaussian") refuse("init_lora_weights");  // The others change the base.
    for (const auto& [key, value] : json.items()) {
      const bool is_other_method = key.starts_with("use_") || key.ends_with("_config") || key == "rank_pattern" ||
                                   key == "alpha_pattern" || key == "layer_replication" ||
                                   key == "alora_invocation_tokens";
      if (is_other_method && !value.empty() && value != false) refuse(key);
    }
    if (json.contains("lora_alpha") && !(json.at("lora_alpha") > 0)) refuse("lora_alpha");
    return nn::LoraOptions{detail::json_count(json.at("r"), "r", path), json.value("lora_alpha", 8.0)};
  });
  const Safetensors file(folder / detail::kAdapterFiles[1]);
  constexpr std::string_view kStart = "base_model.model.", kEnd = ".lora_A.weight";
  for (const std::string& name : file.names()) {
    if (name.starts_with(kStart) && name.ends_with(kEnd))
      options.targets.push_back(name.substr(kStart.size(), name.size() - kStart.size() - kEnd.size()));
  }
  return options;
}

/// Sets the adapter of a model that has one on the same layers. An adapter of ours fits only its own base.
template <Floating T, Device D>
void load_adapter(const nn::Gpt<T, D>& model, const Path& folder) {
  detail::require_whole_model(folder);
  const Safetensors file(folder / detail::kAdapterFiles[1]);
  file.verify_checksum_if_any();
  if (const auto base = file.metadata().find(detail::kBaseKey);
      base != file.metadata().end() && base->second != detail::base_checksum(model)) {
    detail::reject_file(
        folder, "this adapter was trained on other weights: those of {}. A run's model/ has it merged in already",
        detail::json_if_present(folder / detail::kAdapterFiles[0])
            .value("base_model_name_or_path", detail::Json())
            .dump());
  }
  std::set<std::string> used;
  for (const auto& [layer, stored] : detail::stored_adapters(model)) {
    const std::string a = detail::peft_name(layer, "A"), b = detail::peft_name(layer, "B");
    used.insert({a, b});
    file.read_into(a, stored.a.detach());
    for (const auto& part : stored.b)
      require(part.defined(), "lora", "'{}' needs an adapter on each of q_proj, k_proj and v_proj", layer);
    const Index rows = stored.b.front().size(0);
    const auto whole = Tensor<Wide<T>, D>::empty({rows * std::ssize(stored.b), stored.a.size(0)});
    file.read_into(b, whole);
    Index start = 0;
    for (const auto& part : stored.b) {
      part.detach().copy_(whole.slice(0, start, start + rows));
      start += rows;
    }
  }
  for (const std::string& name : file.names()) {
    if (!used.contains(name)) detail::reject_file(file.path(), "there is no place for the tensor '{}'", name);
  }
}

}  // namespace io
}  // namespace gradus
