#pragma once

#include <optional>
#include <string>

#include "gradus/data/tokenizer.hpp"

namespace gradus::apps {

/// The folder that a MODEL argument means: a model folder, or a run that has one.
inline io::Path model_folder(const std::string& argument) {
  require(!argument.empty(), "flags", "name a MODEL: a model folder or a run; see --help");
  for (io::Path folder : {io::Path(argument), io::Path(argument) / "model"}) {
    if (std::filesystem::exists(folder / "config.json")) return folder;
  }
  detail::reject_file(argument, "{}; a model is a folder with config.json and model.safetensors",
                      std::filesystem::exists(argument) ? "this is not a model" : "there is no such folder");
}

/// What --tokenizer means.
inline data::Tokenizer named_tokenizer(const std::string& argument) {
  if (argument == "bytes") return data::Tokenizer::bytes();
  require(std::filesystem::exists(argument), "flags",
          "--tokenizer must be bytes, a tokenizer.json or a model; got '{}'", argument);
  const bool is_run = std::filesystem::exists(io::Path(argument) / "model" / "tokenizer.json");
  return data::Tokenizer::load(is_run ? io::Path(argument) / "model" : io::Path(argument));
}

/// --tokenizer if it is given, or else the model's own. A model that was trained on bare token files has none.
inline std::optional<data::Tokenizer> tokenizer_for(const io::Path& folder, const std::string& argument) {
  if (!argument.empty()) return named_tokenizer(argument);
  if (!std::filesystem::exists(folder / "tokenizer.json")) return std::nullopt;
  return data::Tokenizer::load(folder);
}

}  // namespace gradus::apps
