#include "exercises/3_bpe/task.hpp"

namespace gradus::course {

Tokens bytes_of(const std::string& text) {
  Tokens tokens;
  for (const unsigned char byte : text) tokens.push_back(byte);
  return tokens;
}

Tokens merge(const Tokens& tokens, Pair pair, Index id) {
  Tokens merged;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const bool matches = i + 1 < tokens.size() && tokens[i] == pair.first && tokens[i + 1] == pair.second;
    merged.push_back(matches ? id : tokens[i]);
    if (matches) ++i;
  }
  return merged;
}

Merges learn_merges(const std::string& text, Index count) {
  Tokens tokens = bytes_of(text);
  Merges merges;
  while (std::ssize(merges) < count && tokens.size() > 1) {
    std::map<Pair, Index> counts;
    for (std::size_t i = 1; i < tokens.size(); ++i) ++counts[{tokens[i - 1], tokens[i]}];
    Pair best = counts.begin()->first;
    for (const auto& [pair, seen] : counts) {  // In order, so the least pair wins a tie.
      if (seen > counts.at(best)) best = pair;
    }
    tokens = merge(tokens, best, 256 + std::ssize(merges));
    merges.push_back(best);
  }
  return merges;
}

Tokens encode(const std::string& text, const Merges& merges) {
  Tokens tokens = bytes_of(text);
  Index id = 256;
  for (const Pair& pair : merges) tokens = merge(tokens, pair, id++);
  return tokens;
}

std::string decode(const Tokens& tokens, const Merges& merges) {
  std::vector<std::string> pieces;
  for (int byte = 0; byte < 256; ++byte) pieces.emplace_back(1, static_cast<char>(byte));
  for (const auto& [left, right] : merges) pieces.push_back(pieces[left] + pieces[right]);
  std::string text;
  for (const Index id : tokens) text += pieces[id];
  return text;
}

}  // namespace gradus::course
