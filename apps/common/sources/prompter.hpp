#pragma once

// Turns a user's prompt into ids. For a model with a chat template, it is a user's turn.

#include <optional>
#include <string>
#include <vector>

#include "common/cli/flags.hpp"
#include "gradus/data/chat.hpp"

namespace gradus::apps {

/// The date that a template is told. Data has a fixed one, so that a run reads the same tokens on any day.
enum class Date : std::uint8_t { kToday, kFixed };

/// Nothing for a tokenizer that has no template.
std::optional<data::Chat> chat_of(const data::Tokenizer& tokenizer, Date date);

inline constexpr const char* kRawHelp = "Apply no chat template [false, or as the model was trained]";

struct PromptFlags {
  std::string tokenizer;
  std::optional<std::string> system;
  bool is_raw = false, adds_special_tokens = true;

  void declare(Flags& flags);
};

class Prompter {
 public:
  /// Whatever no flag says is as the model in `folder` was trained.
  Prompter(const io::Path& folder, PromptFlags& options, Flags& flags);

  bool is_chat() const { return chat_.has_value(); }

  /// A prompt that has the template's markers already is taken as it is.
  std::vector<Index> encode(const std::string& prompt) const;

  /// The conversation after the system's turn, up to the assistant's first word.
  std::vector<Index> encode_conversation(const detail::Json& messages) const;

  /// How many ids all prompts start with: the start token, or all up to the user's first word.
  Index common_start() const;

  const data::Tokenizer tokenizer;

 private:
  std::optional<data::Chat> chat_;
  std::optional<std::string> system_;
};

}  // namespace gradus::apps
