#pragma once

// Token streams in a form that a test can compare with a literal.

#include <string>
#include <vector>

#include "gradus/data/token_stream.hpp"

namespace gradus::testing {

/// The byte tokenizer's ids as text, with | for the end of a text.
inline std::string spelled(const data::TokenStream& tokens) {
  std::vector<Index> ids(static_cast<std::size_t>(tokens.size()));
  tokens.read(0, ids);
  std::string text;
  for (const Index id : ids) text += id == 256 ? '|' : static_cast<char>(id);
  return text;
}

}  // namespace gradus::testing
