#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gradus/data/token_file.hpp"
#include "gradus/data/tokenize.hpp"

// From files to the token streams of training and validation.

namespace gradus {

namespace detail {

inline data::TokenStream open_token_files(const std::vector<io::Path>& files) {
  data::TokenStream tokens;
  for (const io::Path& file : files) tokens.append(data::open_token_file(file));
  return tokens;
}

/// A single text file is used as it is. Otherwise each document follows an end-of-text id.
inline data::TokenStream tokenize_files(const std::vector<io::Path>& files, const data::ReadOptions& options) {
  if (!options.tokenizer) reject_file(files.front(), "text needs a tokenizer, and there is none; give token files");
  TokenSpool spool(options.tokenizer->size());
  const bool is_one_text = files.size() == 1 && text_kind(files.front()) == TextKind::kPlain;
  tokenize_documents(files, options, !is_one_text, [&](std::span<const TokenId> ids) { spool.append(ids); });
  if (spool.size() == 0) reject_file(files.front(), "the file is empty: it has 0 tokens");
  return spool.finish(files.front().string() + (files.size() > 1 ? " and the rest" : ""));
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

/// The tokens to score: all of the sources, or just their validation files if they have some.
inline TokenStream read_tokens(const Sources& sources, const ReadOptions& options = {}) {
  if (!sources.texts.empty()) return detail::tokenize_files(sources.texts, options);
  const auto& held_out = sources.validation_token_files;
  return detail::open_token_files(held_out.empty() ? sources.token_files : held_out);
}

/// Validation is `held_out` if given, else the sources' own validation files, else the end of the data.
inline Corpus read_corpus(const Sources& sources, const std::optional<Sources>& held_out = {},
                          const ReadOptions& options = {}) {
  require(
      !sources.texts.empty() || !sources.token_files.empty(), "read", "there are no training files{}",
      sources.validation_token_files.empty() ? "" : " beside " + sources.validation_token_files.front().string());
  const TokenStream tokens =
      sources.texts.empty() ? detail::open_token_files(sources.token_files) : read_tokens(sources, options);
  if (!held_out && sources.validation_token_files.empty()) return split_corpus(tokens);
  return {tokens, read_tokens(held_out.value_or(sources), options)};
}

}  // namespace data

}  // namespace gradus
