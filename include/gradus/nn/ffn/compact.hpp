#pragma once

// A model with DSMFN's mask=pruned is a narrower one with no mask, and is saved as that.

#include <map>
#include <string>

#include "gradus/nn/gpt.hpp"

namespace gradus::detail {

inline bool removes_units(const nn::GptConfig& config) {
  const nn::Variant ffn(config.ffn);
  return ffn.name() == "dsmfn" && nn::DsmfnConfig(ffn).removes_units;
}

/// The model must have no adapters.
template <Floating T, Device D>
nn::Gpt<T, D> without_removed_units(const nn::Gpt<T, D>& model) {
  using Weights = Tensor<Wide<T>, D>;
  std::map<std::string, Weights> all;
  std::map<std::string, Tensor<Index, D>> units_of_layer;
  nn::GptConfig config = model.config();
  for (const auto& entry : model.state()) {
    if (entry.value.index() == 0) all[entry.name] = std::get<0>(entry.value).detach();
    if (!entry.name.ends_with(".mask_scores")) continue;
    units_of_layer[entry.name.substr(0, entry.name.rfind('.') + 1)] = {};
  }
  for (auto& [layer, units] : units_of_layer) {
    const Weights mask = std::exchange(all.at(layer + "mask"), {});
    units = ActiveUnits<D>::of(mask).units;
    config.hidden = units.defined() ? units.numel() : mask.numel();
    all[layer + "mask"] = ones<Wide<T>, D>({mask.size(0), config.hidden / mask.size(0)});
    for (const auto& [name, axis] :
         {std::pair{"gate_proj.weight", 0}, {"up_proj.weight", 0}, {"down_proj.weight", 1}}) {
      if (units.defined()) all[layer + name] = index_select(all.at(layer + name), axis, units);
    }
  }
  config.ffn = "dsmfn:mask=none";
  const nn::Variant pruned(model.config().ffn);
  for (const nn::Option& option : pruned.options()) {
    if (option.name == "branches" || option.name.starts_with("router"))
      config.ffn += ":" + option.name + "=" + option.value;
  }
  nn::Gpt<T, D> compact(config, nn::Init::blank());
  for (const auto& entry : compact.state()) {
    if (entry.value.index() != 0) continue;
    const Weights target = std::get<0>(entry.value).detach();
    require(target.shape() == all.at(entry.name).shape(), "save",
            "every pruned layer must keep as many units; {} does not", entry.name);
    target.copy_(all.at(entry.name));
  }
  compact.set_document_separator(model.document_separator());
  return compact;
}

}  // namespace gradus::detail
