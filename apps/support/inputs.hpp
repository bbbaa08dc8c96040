#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gradus/data/read_options.hpp"
#include "gradus/data/sources.hpp"
#include "gradus/data/token_stream.hpp"
#include "support/flags.hpp"

// How prepare, train_gpt and evaluate read text. The readers are compiled once, with full optimisation.

namespace gradus::apps {

class InputFlags {
 public:
  void declare(Flags& flags);

  /// With a progress bar, and with Parquet if this build has it.
  data::ReadOptions options(const std::optional<data::Tokenizer>& tokenizer) const;

  /// What --tokenizer means; bpe:N is learned from `texts`.
  data::Tokenizer tokenizer(const std::string& argument, const std::vector<io::Path>& texts) const;
  data::Tokenizer tokenizer_for_text(const std::string& argument, std::string_view text) const;

  data::TokenStream read_tokens(const data::Sources& sources,
                                const std::optional<data::Tokenizer>& tokenizer) const;
  data::Corpus read_corpus(const data::Sources& sources, const std::optional<data::Sources>& held_out,
                           const std::optional<data::Tokenizer>& tokenizer) const;

 private:
  std::string encoding_ = "UTF-8", text_field_ = "text";
};

data::TokenStream tokenize_text(std::string_view text, const data::Tokenizer& tokenizer, const std::string& name);

}  // namespace gradus::apps
