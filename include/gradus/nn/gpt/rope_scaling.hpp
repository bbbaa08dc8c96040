#pragma once

// The ways to stretch RoPE over a longer context than a model was first trained on, by the names of `transformers`:
//
//   linear:factor=4
//   llama3:factor=8:low_freq_factor=1:high_freq_factor=4:original_max_position_embeddings=8192

#include <string>

#include "gradus/nn/gpt/config.hpp"
#include "gradus/nn/variant.hpp"
#include "gradus/ops/fused/rope.hpp"

namespace gradus::detail {

/// The scaling with every option spelled out, and its numbers in their shortest form.
inline std::string resolve_rope_scaling(const std::string& text) {
  if (text.empty()) return text;
  const nn::Variant given(text);
  std::vector<nn::Option> declared{{"factor", "1"}};
  if (given.name() == "llama3") {
    declared = {{"factor", "8"},
                {"low_freq_factor", "1"},
                {"high_freq_factor", "4"},
                {"original_max_position_embeddings", "8192"}};
  } else {
    require(given.name() == "linear", "gpt", "rope_scaling must be linear or llama3; got '{:.60}'", text);
  }
  const nn::Variant full = given.completed(declared);
  std::string resolved = full.name();
  for (const nn::Option& option : declared)
    resolved += fmt::format(":{}={}", option.name, full.number(option.name, 1e-6, 1e12));
  require(
      full.name() == "linear" || full.number("low_freq_factor", 0, 1e12) < full.number("high_freq_factor", 0, 1e12),
      "gpt", "rope_scaling needs low_freq_factor below high_freq_factor; got {}", resolved);
  return resolved;
}

/// The first rows of the RoPE table of a model with a resolved config.
template <std::floating_point A, Device D>
Tensor<A, D> rope_table_of(const nn::GptConfig& config, Index positions) {
  RopeScaling scaling;
  if (const nn::Variant given(config.rope_scaling); !given.name().empty()) {
    const auto number = [&](const char* key) { return given.number(key, 0, 1e12); };
    scaling.factor = number("factor");
    if (given.name() == "llama3") {
      scaling = {number("factor"), number("original_max_position_embeddings"), number("low_freq_factor"),
                 number("high_freq_factor")};
    }
  }
  return rope_table<A, D>(positions, config.head_dim(), config.rope_theta, scaling);
}

}  // namespace gradus::detail
