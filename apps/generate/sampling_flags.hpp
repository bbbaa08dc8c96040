#pragma once

// The flags that say how tokens are drawn. A model's generation_config.json gives their defaults.

#include <map>
#include <string>

#include "common/cli/program.hpp"
#include "gradus/nn/generate/sampling.hpp"

namespace gradus::apps {

inline void declare_sampling(Flags& flags, nn::Sampling& sampling) {
  flags.group("Sampling; the model's generation_config.json comes before these defaults");
  flags.add("tokens", &sampling.most_tokens, "The most tokens to add");
  flags.add("temperature", &sampling.temperature, "0 always takes the likeliest token");
  flags.add("top-k", &sampling.top_k, "Draw only from the k likeliest tokens");
  flags.add("top-p", &sampling.top_p, "Draw only from the likeliest that add up to p").range(1e-9, 1);
  flags.add("repetition-penalty", &sampling.repetition_penalty, "Above 1, the tokens so far become less likely")
      .range(1e-3, 1e3);
}

inline void follow_generation_config(const io::Path& folder, Flags& flags, const nn::Sampling& sampling) {
  const std::map<std::string, std::string> flag_of{{"max_new_tokens", "tokens"},
                                                   {"temperature", "temperature"},
                                                   {"top_k", "top-k"},
                                                   {"top_p", "top-p"},
                                                   {"repetition_penalty", "repetition-penalty"}};
  const io::Path path = folder / "generation_config.json";
  const Json config = detail::json_if_present(path);
  Settings settings;
  std::string unknown;
  for (const auto& [key, value] : config.items()) {
    const bool is_idle = key.starts_with('_') || key.ends_with("_token_id") || value.is_null() || value == false ||
                         key == "transformers_version" || key == "use_cache" || key == "do_sample";
    if (is_idle) continue;
    if (flag_of.contains(key)) {
      settings[flag_of.at(key)] = {value.dump()};
    } else {
      unknown += fmt::format("{}{:.40} = {:.40}", unknown.empty() ? "" : ", ", key, value.dump());
    }
  }
  if (!unknown.empty()) note("Gradus does not apply generation_config.json's " + unknown);

  const Json samples = config.value("do_sample", Json());
  const bool asks_for_draws =
      flags.given("top-k") || flags.given("top-p") || flags.given("samples") || flags.given("seed");
  if (samples == true) settings.try_emplace("temperature", 1, "1");
  if (samples == false && !asks_for_draws) settings["temperature"] = {"0"};
  if (settings.contains("temperature")) flags.apply({{"temperature", settings.at("temperature")}}, path.string());
  if (sampling.temperature == 0) flags.note_unused({"top-k", "top-p", "seed"}, "at --temperature 0");
  flags.apply(settings, path.string());
}

}  // namespace gradus::apps
