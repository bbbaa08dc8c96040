#pragma once

// Batches of text, for the exercises that train.

#include "exercises/course/tensors.hpp"

namespace gradus::course {

inline std::vector<Index> byte_tokens(const std::string& text) {
  std::vector<Index> bytes;
  for (const unsigned char byte : text) bytes.push_back(byte);
  return bytes;
}

/// The last tenth is for validation.
struct SplitText {
  explicit SplitText(const std::vector<Index>& tokens)
      : train(tokens.begin(), tokens.end() - std::ssize(tokens) / 10),
        validation(tokens.begin() + std::ssize(train), tokens.end()) {}

  std::vector<Index> train, validation;
};

/// [count, time + 1]: the inputs, and one more token for the last target.
inline Ids random_windows(const std::vector<Index>& tokens, Index count, Index time, Rng& rng) {
  require(std::ssize(tokens) > time, "exercise", "the text is too short: a part of it has {} tokens",
          tokens.size());
  std::vector<Index> rows;
  for (Index row = 0; row < count; ++row) {
    const auto first = tokens.begin() + rng.below(std::ssize(tokens) - time);
    rows.insert(rows.end(), first, first + time + 1);
  }
  return Ids::from({count, time + 1}, rows);
}

}  // namespace gradus::course
