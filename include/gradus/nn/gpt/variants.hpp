#pragma once

// Registers a user's variants, and completes a config with the options of those that it names.

#include "gradus/nn/block.hpp"
#include "gradus/nn/gpt/rope_scaling.hpp"

namespace gradus {
namespace detail {

template <Floating T, Device D>
Registry<nn::Stack<T, D>>& stacks() {
  static auto all = [] {
    Registry<nn::Stack<T, D>> registry("stack");
    registry.template add<nn::Stack<T, D>>("standard");
    return registry;
  }();
  return all;
}

}  // namespace detail

namespace nn {

/// Makes a feedforward layer, an attention layer or a stack available by name, to models of its type and device.
template <class Layer>
requires std::derived_from<Layer, Sublayer<typename Layer::value_type, typename Layer::device_type>>
void register_variant(const std::string& name) {
  using T = typename Layer::value_type;
  using D = typename Layer::device_type;
  if constexpr (std::derived_from<Layer, Ffn<T, D>>) {
    detail::variants<T, D>().ffn.template add<Layer>(name);
  } else if constexpr (std::derived_from<Layer, Attention<T, D>>) {
    detail::variants<T, D>().attention.template add<Layer>(name);
  } else {
    detail::stacks<T, D>().template add<Layer>(name);
  }
}

/// The config that a model would have: validated, with every default filled in.
template <Floating T = float, Device D = Cpu>
GptConfig resolve(const GptConfig& given) {
  const auto& registered = detail::variants<T, D>();
  GptConfig config = given.with_defaults();
  const Variant ffn = registered.ffn.complete(config.ffn);
  config.ffn = ffn.to_string();
  config.attention = registered.attention.complete(config.attention).to_string();
  config.stack = detail::stacks<T, D>().complete(config.stack).to_string();
  config.rope_scaling = detail::resolve_rope_scaling(config.rope_scaling);
  if (config.hidden == 0) config.hidden = registered.ffn.find(ffn.name()).usual_hidden(config.dim, ffn);
  return config;
}

}  // namespace nn
}  // namespace gradus
