#pragma once

// The name and layout of each of a Gpt's tensors in a Hugging Face file.

#include <string>
#include <string_view>
#include <utility>

namespace gradus::detail {

struct WeightPlace {
  std::string name;            // Without the prefix "model." or "transformer."
  bool is_transposed = false;  // GPT-2 stores its projections as [in, out].
  int third = -1;              // GPT-2 stores q, k and v as thirds of one tensor.
};

inline WeightPlace gpt2_place(std::string name) {
  WeightPlace place;
  place.is_transposed = name.ends_with("_proj.weight");
  for (const char* projection : {".q_proj.", ".k_proj.", ".v_proj."}) {
    if (name.find(projection) != std::string::npos)
      place.third = static_cast<int>(std::string_view("qkv").find(projection[1]));
  }
  using Renaming = std::pair<std::string_view, std::string_view>;
  for (const auto& [gradus_name, gpt2_name] : {Renaming{"embed_tokens", "wte"},
                                               {"embed_positions", "wpe"},
                                               {"layers.", "h."},
                                               {"input_layernorm", "ln_1"},
                                               {"post_attention_layernorm", "ln_2"},
                                               {"self_attn", "attn"},
                                               {"q_proj", "c_attn"},
                                               {"k_proj", "c_attn"},
                                               {"v_proj", "c_attn"},
                                               {"o_proj", "c_proj"},
                                               {"up_proj", "c_fc"},
                                               {"down_proj", "c_proj"},
                                               {"norm.", "ln_f."}}) {
    if (const std::size_t at = name.find(gradus_name); at != std::string::npos)
      name.replace(at, gradus_name.size(), gpt2_name);
  }
  place.name = std::move(name);
  return place;
}

inline WeightPlace weight_place(const std::string& name, const std::string& model_type) {
  return model_type == "gpt2" ? gpt2_place(name) : WeightPlace{name};
}

inline std::string weight_prefix(const std::string& model_type) {
  return model_type == "gpt2" ? "transformer." : "model.";
}

/// Tables that some published files store, though they follow from the config.
inline bool is_derived_table(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with("rotary_emb.inv_freq");
}

inline bool is_only_in_dsmfn(std::string_view name) {
  return name.find(".mlp.router_") != std::string_view::npos || name.find(".mlp.mask") != std::string_view::npos;
}

}  // namespace gradus::detail
