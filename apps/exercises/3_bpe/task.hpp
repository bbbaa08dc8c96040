#pragma once

// Exercise 3: byte-pair encoding. The ids 0 to 255 are the bytes, and merge i makes the id 256 + i.

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "exercises/course/tensors.hpp"

namespace gradus::course {

using Tokens = std::vector<Index>;
using Pair = std::pair<Index, Index>;
using Merges = std::vector<Pair>;

Tokens bytes_of(const std::string& text);

/// Replaces each occurrence of the pair by `id`, from left to right.
Tokens merge(const Tokens& tokens, Pair pair, Index id);

/// Merges the commonest pair of neighbours, `count` times or until one token is left. Every two neighbours count,
/// so "aaa" has (a, a) twice. Of equally common pairs, the least one wins.
Merges learn_merges(const std::string& text, Index count);

Tokens encode(const std::string& text, const Merges& merges);
std::string decode(const Tokens& tokens, const Merges& merges);

}  // namespace gradus::course
