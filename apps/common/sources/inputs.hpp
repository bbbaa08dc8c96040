#pragma once

// How the programs read their data. The readers are compiled once, with full optimisation.

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "common/cli/migration.hpp"
#include "gradus/data/examples.hpp"
#include "gradus/data/sources.hpp"

namespace gradus::apps {

/// Tells the user that training leaves the test files out, if there are any.
void note_test_split(const data::Sources& sources);

/// A tokenizer that may have been learned from the data.
struct ChosenTokenizer {
  data::Tokenizer tokenizer;
  Index unlearned_bytes = std::numeric_limits<Index>::max();  ///< At the end of the text

  /// Throws if the end of the data that validates reaches into the text that the tokenizer was learned from.
  void require_unlearned(const data::TokenStream& validation) const;
};

class InputFlags {
 public:
  void declare(Flags& flags);

  /// Reads files as a run did, where no flag says otherwise.
  void take_from_run(Flags& flags, const Settings& of_run);

  /// For scoring: a file that is named is read. It tells the user what it leaves out.
  data::Sources find(const std::vector<std::string>& paths);
  /// Held-out files are kept apart, those of `validation` too.
  data::Sources find_for_training(const std::vector<std::string>& paths,
                                  const std::optional<data::Sources>& validation = {});

  /// The tokenizer as it reads these sources. It has a chat template only if they go through one.
  std::optional<data::Tokenizer> for_reading(std::optional<data::Tokenizer> tokenizer,
                                             const data::Sources& sources) const;

  /// Whether a flag names their fields, or the first record has "prompt", "completion" or "messages", and no
  /// "text".
  bool holds_examples(const data::Sources& sources) const;
  data::Examples read_examples(const std::vector<io::Path>& files,
                               const std::optional<data::Tokenizer>& tokenizer) const;

  const std::string& encoding() const { return encoding_; }

  /// With a progress bar, and with Parquet if this build has it.
  data::ReadOptions options(const std::optional<data::Tokenizer>& tokenizer) const;

  /// What --tokenizer means. bpe:N is learned from the training files, less the last `validation_share` of them; if
  /// that is unset, less what is held out by default.
  ChosenTokenizer tokenizer(const std::string& argument, const data::Sources& sources,
                            std::optional<double> validation_share) const;

  /// The tokens to score, with those of prompts among them. It says in a line what it read.
  data::TokenStream read_tokens(const data::Sources& sources,
                                const std::optional<data::Tokenizer>& tokenizer) const;

  struct Reading {
    data::Corpus corpus;
    std::string training, validation;  ///< Their files and documents, in words
  };

  /// Sources without files stand for the default corpus.
  Reading read_corpus(const data::Sources& sources, const std::optional<data::Sources>& held_out,
                      const std::optional<data::Tokenizer>& tokenizer) const;

  /// Refuses a flag that had no effect on these files, which held so many records.
  void check_effect(const std::vector<io::Path>& files, Index records) const;

  bool has_earlier_rules() const { return rules_ < kCurrentRules; }

  data::ExampleOptions example_options(const std::optional<data::Tokenizer>& tokenizer = {}) const;

  bool adds_special_tokens = true, is_raw = false;
  bool is_model_raw = false;  ///< As --raw, but conversations still take the template.

 private:
  data::Sources find(const std::vector<std::string>& paths, data::FindOptions options);
  data::FormatOf format_of() const;
  /// Of the first file, if that has records; otherwise empty.
  detail::Json first_record(const data::Sources& sources) const;

  std::string encoding_ = "UTF-8";
  std::optional<std::string> format_, text_field_, token_bits_, prompt_field_, completion_field_;
  bool splits_ = true, has_flags_of_run_ = false;
  Index rules_ = kCurrentRules;
  std::list<detail::File> spooled_pipes_;
};

/// How many of the last examples validate, for that share or by default.
Index validation_examples(const data::Examples& examples, std::optional<double> share = {});

/// Whether the documents of these tokens begin with the tokenizer's start token.
bool has_start_tokens(const data::TokenStream& tokens, const data::Tokenizer& tokenizer);

/// For --mask-documents: the id that starts each document, with a note if the start of the data has only one.
Index document_separator(const data::TokenStream& tokens, const std::optional<data::Tokenizer>& tokenizer,
                         const data::Sources& sources);

}  // namespace gradus::apps
