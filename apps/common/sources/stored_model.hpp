#pragma once

// Finds the model and the tokenizer that an argument names, on disk or on the hub.

#include <optional>
#include <string>
#include <vector>

#include "common/cli/flags.hpp"
#include "gradus/data/tokenizer.hpp"

namespace gradus::apps {

/// The folder that a MODEL argument means: a model folder, a run that has one, or a model on the Hugging Face hub.
/// `is_whole` also fetches the files that Gradus only passes on. It notes unknown settings and an unfinished run.
io::Path model_folder(const std::string& argument, bool is_whole = false);

/// The key in a model's metadata that holds the step, while its run is unfinished.
inline constexpr const char* kStepNote = "gradus.step";
std::optional<Index> unfinished_step(const io::Path& folder);

/// How a model was trained and validated, as config.json keeps it. `evaluate` and `generate` follow it.
struct ModelUsage {
  bool adds_special_tokens = true;
  std::optional<Index> window{};  ///< The length of the training sequences
  std::string dtype{};            ///< That of the computation; empty if it is not known
  bool is_raw = false;            ///< Whether it was tuned on prompts with no chat template

  static ModelUsage of(const io::Path& folder);
  detail::Json to_json() const;
};

inline constexpr const char* kSpecialTokensHelp =
    "Start each text with the tokenizer's start token, if it has one [true, or as the model was trained]";
/// Gives --special-tokens the model's value, unless it has one.
void follow_special_tokens_of(const io::Path& folder, Flags& flags);

/// What --tokenizer means, where there is no text to learn one from.
data::Tokenizer named_tokenizer(const std::string& argument);

/// --tokenizer if it is given, or else the model's own. A model that was trained on bare token files has none.
std::optional<data::Tokenizer> tokenizer_for(const io::Path& folder, const std::string& argument);

/// data::Tokenizer::from_json, compiled once.
data::Tokenizer tokenizer_from_json(std::string_view text, const io::Path& origin, std::string_view config);

/// Throws if `other`, a tokenizer.json, exists and gives the ids another meaning than `tokenizer` does.
void require_same_tokens(const data::Tokenizer& tokenizer, const io::Path& other);

/// What --dtype means for a stored model. A published one computes in f32 unless told otherwise, as its makers'
/// results do not survive bf16's rounding.
std::string dtype_for(const io::Path& folder, const std::string& flag);

/// The ids at which `transformers` stops, such as a chat model's end of turn, and the tokenizer's end of text.
std::vector<Index> stop_ids(const io::Path& folder, const data::Tokenizer& tokenizer);

}  // namespace gradus::apps
