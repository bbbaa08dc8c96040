#pragma once

// Finds the model and the tokenizer that an argument names, on disk or on the hub.

#include <optional>
#include <string>
#include <vector>

#include "gradus/data/tokenizer.hpp"

namespace gradus::apps {

/// The folder that a MODEL argument means: a model folder, a run that has one, or a model on the Hugging Face hub.
io::Path model_folder(const std::string& argument);

/// What --tokenizer means, where there is no text to learn one from.
data::Tokenizer named_tokenizer(const std::string& argument);

/// --tokenizer if it is given, or else the model's own. A model that was trained on bare token files has none.
std::optional<data::Tokenizer> tokenizer_for(const io::Path& folder, const std::string& argument);

/// data::Tokenizer::from_json, compiled once.
data::Tokenizer tokenizer_from_json(std::string_view text, const io::Path& origin);

/// Throws if `other`, a tokenizer.json, exists and gives the ids another meaning than `tokenizer` does.
void require_same_tokens(const data::Tokenizer& tokenizer, const io::Path& other);

/// What --dtype means for a stored model. A published one computes in f32 unless told otherwise, as its makers'
/// results do not survive bf16's rounding.
std::string dtype_for(const io::Path& folder, const std::string& flag);

/// The ids that end a text: the tokenizer's, and those of config.json, such as a chat model's end of turn.
std::vector<Index> stop_ids(const io::Path& folder, const data::Tokenizer& tokenizer);

}  // namespace gradus::apps
