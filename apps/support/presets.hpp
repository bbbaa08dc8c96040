#pragma once

#include <map>
#include <string>

namespace gradus::apps {

/// Named sets of train_gpt's flags, as TOML.
inline std::map<std::string, std::string> presets() {
  return {
      {"quick", R"(
        layers = 2
        dim = 64
        context = 64
        steps = 300
      )"},
  };
}

}  // namespace gradus::apps
