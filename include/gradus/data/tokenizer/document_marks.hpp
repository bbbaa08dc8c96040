#pragma once

// Where start and end tokens go, what separates documents, and where generation stops. Training, scoring and
// generation all ask here.

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "gradus/data/tokenizer.hpp"

namespace gradus::detail {

class DocumentMarks {
 public:
  explicit DocumentMarks(data::Tokenizer tokenizer)
      : tokenizer_(std::move(tokenizer)), model_(*tokenizer_.model_) {}

  /// The token at which a document begins: the start token if it is added, and otherwise the end of the one before.
  std::optional<Index> separator() const {
    if (tokenizer_.adds_start_tokens()) return model_.start_tokens.front();
    return tokenizer_.end_of_text();
  }

  /// Appends what goes before a document with these ids. `is_separated` is false for a lone text file, which is
  /// used as it is. Returns how many of the ids are the document's own start tokens.
  std::size_t open(std::span<const TokenId> ids, bool is_first, bool is_separated,
                   std::vector<TokenId>& out) const {
    const auto& start = model_.start_tokens;
    const bool starts = tokenizer_.adds_start_tokens();
    if (is_separated && model_.end_of_text && !(starts && (is_first || start.front() == *model_.end_of_text)))
      out.push_back(*model_.end_of_text);
    if (!starts) return 0;
    if (!tokenizer_.lacks_start(ids)) return start.size();
    out.insert(out.end(), start.begin(), start.end());
    return 0;
  }

  /// Whether a separator in the text itself begins a document. In a record it never does, nor does a chat's end of
  /// turn.
  bool splits_text(bool is_record) const { return !is_record && !model_.ends_turns; }

  /// Ends a prompt's completion with one end token.
  void close(std::vector<Index>& ids, Index prompt) const {
    const std::optional<Index> end = tokenizer_.end_of_text();
    if (!end) fail("read", "completions need a tokenizer that has an end-of-text token");
    if (std::ssize(ids) == prompt || ids.back() != *end) ids.push_back(*end);
  }

  /// The ids that a model's config names, and the one that training teaches.
  std::vector<Index> stop_ids(std::vector<Index> of_config) const {
    const std::optional<Index> end = tokenizer_.end_of_text();
    if (end && std::ranges::count(of_config, *end) == 0) of_config.push_back(*end);
    return of_config;
  }

 private:
  data::Tokenizer tokenizer_;
  const BpeModel& model_;
};

}  // namespace gradus::detail
