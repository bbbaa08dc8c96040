#pragma once

// Every setting of a program that trains. setup_flags.cpp binds each to its flag, which presets, config.toml and
// the command line fill, and from which config.toml is written back.

#include <optional>
#include <string>
#include <vector>

#include "common/cli/program.hpp"
#include "common/settings/model_flags.hpp"
#include "common/sources/inputs.hpp"
#include "gradus/train/recipe.hpp"

namespace gradus::apps {

struct TrainingSettings {
  CommonFlags common;
  std::string preset;

  std::vector<std::string> data_paths, validation_paths;
  std::optional<Index> validation_tokens;
  std::string tokenizer_name;
  Index vocab = 0;
  InputFlags input_flags;

  ModelFlags model_flags;

  train::Recipe recipe;
  std::string size;
  std::optional<Index> sampled_classes;
  Index step_tokens = 0;
  bool no_graph = false, masks_documents = false;
  Index eval_every = 0, eval_tokens = 16384, save_every = 0;
};

}  // namespace gradus::apps
