#pragma once

// How prepare, train_gpt and evaluate read text. The readers are compiled once, with full optimisation.

#include <optional>
#include <string>
#include <vector>

#include "common/cli/flags.hpp"
#include "gradus/data/examples.hpp"
#include "gradus/data/read_options.hpp"
#include "gradus/data/sources.hpp"
#include "gradus/data/token_stream.hpp"

namespace gradus::apps {

/// Tells the user that training leaves the test files out, if there are any.
void note_test_split(const data::Sources& sources);

class InputFlags {
 public:
  void declare(Flags& flags);
  /// For a program that also takes prompts and completions.
  void declare_example_flags(Flags& flags);

  /// The tokenizer as --special-tokens has it, for these sources.
  std::optional<data::Tokenizer> with_special_tokens(const std::optional<data::Tokenizer>& tokenizer,
                                                     const data::Sources& sources) const;

  /// Whether a flag names their fields, or the first record has "prompt" or "completion" and no "text".
  bool holds_examples(const data::Sources& sources) const;
  data::Examples read_examples(const std::vector<io::Path>& files,
                               const std::optional<data::Tokenizer>& tokenizer) const;

  const std::string& encoding() const { return encoding_; }

  /// Also tells the user what it leaves out.
  data::Sources find(const std::vector<std::string>& paths) const;

  /// With a progress bar, and with Parquet if this build has it.
  data::ReadOptions options(const std::optional<data::Tokenizer>& tokenizer) const;

  /// What --tokenizer means; bpe:N is learned from `texts`.
  data::Tokenizer tokenizer(const std::string& argument, const std::vector<io::Path>& texts) const;
  data::Tokenizer tokenizer_for_text(const std::string& argument, std::string_view text) const;

  /// The tokens to score. It says in a line what it read.
  data::TokenStream read_tokens(const data::Sources& sources,
                                const std::optional<data::Tokenizer>& tokenizer) const;

  struct Reading {
    data::Corpus corpus;
    std::string training, validation;  ///< Their files and documents, in words
  };

  /// Sources without files stand for the default corpus.
  Reading read_corpus(const data::Sources& sources, const std::optional<data::Sources>& held_out,
                      const std::optional<data::Tokenizer>& tokenizer) const;

  /// Speaks up about a flag that had no effect on these files, which held so many records of JSON or Parquet.
  void check_effect(const std::vector<io::Path>& files, Index records) const;

  bool reads_as_first_release = false;  ///< For a run that release 0.1 began

 private:
  std::string encoding_ = "UTF-8";
  std::optional<std::string> text_field_, token_bits_, prompt_field_, completion_field_;
  bool adds_special_tokens_ = false, takes_examples_ = false;
};

/// For --mask-documents: the id that starts each document, with a note if the start of the data has only one.
Index document_separator(const data::TokenStream& tokens, const std::optional<data::Tokenizer>& tokenizer,
                         const data::Sources& sources);

/// Tells the user of examples that did not fit.
void note_long_examples(const std::string& name, Index context, Index cut, Index left_out);

}  // namespace gradus::apps
