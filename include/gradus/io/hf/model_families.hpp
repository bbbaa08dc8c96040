#pragma once

// The Llama-like families of `transformers` that a Gpt can be, with the defaults of their config.json.

#include <array>
#include <string>
#include <string_view>

#include "gradus/nn/gpt/config.hpp"

namespace gradus::detail {

struct Family {
  enum class Bias { kNone, kQkv, kAllIfSet };   // The key is attention_bias.
  enum class Window { kNone, kAll, kByLayer };  // The keys are sliding_window, and layer_types or the like.

  std::string_view type, architecture;
  Bias bias;
  Window window;
  bool qk_norm;
  Index vocab, hidden, context, kv_heads, head_size;  // A 0 follows from the other sizes.

  bool can_be(const nn::GptConfig& config) const {
    const bool biases_fit = bias == Bias::kAllIfSet ? config.qkv_bias == config.out_bias
                                                    : config.qkv_bias == (bias == Bias::kQkv) && !config.out_bias;
    const bool window_fits = config.window == 0 || window == Window::kByLayer ||
                             (window == Window::kAll && config.window_pattern.empty());
    return biases_fit && window_fits && config.qk_norm == qk_norm &&
           (type != "llama" || config.dim % config.heads == 0);
  }
};

// clang-format off
inline constexpr std::array<Family, 4> kFamilies{{
    {"llama",   "LlamaForCausalLM",   Family::Bias::kAllIfSet, Family::Window::kNone,    false, 32000,  11008, 2048,   0,  0},
    {"mistral", "MistralForCausalLM", Family::Bias::kNone,     Family::Window::kAll,     false, 32000,  14336, 131072, 8,  0},
    {"qwen2",   "Qwen2ForCausalLM",   Family::Bias::kQkv,      Family::Window::kByLayer, false, 151936, 22016, 32768,  32, 0},
    {"qwen3",   "Qwen3ForCausalLM",   Family::Bias::kAllIfSet, Family::Window::kByLayer, true,  151936, 22016, 32768,  32, 128},
}};
// clang-format on

/// Null for "gpt2", "gradus" and any type that we do not know.
inline const Family* family_called(std::string_view type) {
  for (const Family& family : kFamilies) {
    if (family.type == type) return &family;
  }
  return nullptr;
}

/// Whether it needs any switch that no family has.
inline bool has_own_switches(const nn::GptConfig& config) {
  return config.embedding_norm || config.value_embeddings || config.reads_previous_token();
}

/// Whether it needs any of the switches beyond GPT-2's and the first Llama's.
inline bool has_later_switches(const nn::GptConfig& config) {
  return config.head_size > 0 || config.qkv_bias || config.out_bias || config.qk_norm || config.window > 0 ||
         !config.rope_scaling.empty() || has_own_switches(config);
}

/// The first type that `transformers` would compute as we do, or else "gradus", which other loaders refuse.
inline std::string model_type(const nn::GptConfig& config) {
  if (config.attention != "standard" || config.stack != "standard" || has_own_switches(config)) return "gradus";
  if (config.is_gpt2())
    return config.ffn == "gelu" && config.kv_heads == config.heads && !has_later_switches(config) ? "gpt2"
                                                                                                  : "gradus";
  for (const Family& family : kFamilies) {
    if (config.ffn == "swiglu" && family.can_be(config)) return std::string(family.type);
  }
  return "gradus";
}

}  // namespace gradus::detail
