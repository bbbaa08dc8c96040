#pragma once

// From files to the token streams of training and validation.

#include <optional>
#include <string>
#include <vector>

#include "gradus/data/corpus/tokenize.hpp"
#include "gradus/data/token_file.hpp"

namespace gradus {

namespace detail {

/// A single text file is used as it is. Otherwise each document follows an end-of-text id.
inline data::TokenStream tokenize_files(const std::vector<io::Path>& files, const data::ReadOptions& options) {
  if (!options.tokenizer) reject_file(files.front(), "text needs a tokenizer, and there is none; give token files");
  TokenSpool spool(options.tokenizer->size());
  auto tokenized = tokenize_documents(files, options, files.size() > 1,
                                      [&](std::span<const TokenId> ids) { spool.append(ids); });
  if (spool.size() == 0) reject_file(files.front(), "the file is empty: it has 0 tokens");
  data::TokenStream tokens = spool.finish(files.front().string() + (files.size() > 1 ? " and the rest" : ""));
  tokens.set_inner_separators(std::move(tokenized.inner_separators));
  return tokens;
}

/// `files` are some of those in `sources`.
inline data::TokenStream read_files(const data::Sources& sources, const std::vector<io::Path>& files,
                                    const data::ReadOptions& options) {
  if (sources.holds_text()) return tokenize_files(files, options);
  data::TokenStream tokens;
  for (const io::Path& file : files) tokens.append(data::open_token_file(file, options.token_bits));
  return tokens;
}

inline void require_training_files(const data::Sources& sources) {
  const std::vector<io::Path>& other = sources.files_to_score();
  require(!sources.training_files().empty(), "read", "there are no training files{}",
          other.empty()
              ? ""
              : " beside " + other.front().string() + ", which is held out; to train on it, name it alone");
}

}  // namespace detail

namespace data {

/// Text from memory, used as it is.
inline TokenStream tokenize_text(std::string_view text, const Tokenizer& tokenizer,
                                 const std::string& name = "the text") {
  detail::TokenSpool spool(tokenizer.size());
  spool.append<Index>(tokenizer.encode(text));
  return spool.finish(name);
}

/// The tokens to score: those of `Sources::files_to_score`.
inline TokenStream read_tokens(const Sources& sources, const ReadOptions& options = {}) {
  return detail::read_files(sources, sources.files_to_score(), options);
}

/// Validation is `held_out` if given, else the sources' own validation files, else the end of the data.
inline Corpus read_corpus(Sources sources, const std::optional<Sources>& held_out = {},
                          const ReadOptions& options = {}) {
  sources.keep_apart(held_out ? held_out->files_to_score() : std::vector<io::Path>{});
  detail::require_training_files(sources);
  const TokenStream tokens = detail::read_files(sources, sources.training_files(), options);
  if (!held_out && sources.validation_files().empty()) return split_corpus(tokens);
  return {tokens, read_tokens(held_out.value_or(sources), options)};
}

}  // namespace data

}  // namespace gradus
