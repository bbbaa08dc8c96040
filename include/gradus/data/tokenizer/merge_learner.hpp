#pragma once

// Learns BPE merges from word counts.

#include <queue>
#include <unordered_map>
#include <vector>

#include "gradus/data/tokenizer/learned_tokens.hpp"

namespace gradus::detail {

/// Joins the most frequent pair of neighbours again and again; ties go to the lowest ids. A merge visits only the
/// words that have its pair, and changes only the counts beside it.
class MergeLearner {
 public:
  explicit MergeLearner(const WordMap<Index>& counts) {
    words_.reserve(counts.size());
    for (const auto& [text, count] : counts) {
      Word& word = words_.emplace_back(Word{{}, count});
      word.ids.reserve(text.size());
      for (const char byte : text) word.ids.push_back(static_cast<unsigned char>(byte));
      for (std::size_t i = 1; i < text.size(); ++i)
        add_pair(pair_of(word.ids[i - 1], word.ids[i]), words_.size() - 1);
    }
  }

  /// Stops short of `tokens` if no pair is left.
  LearnedTokens learn(std::size_t tokens) {
    LearnedTokens learned;
    WordMap<TokenId> ids;  // Two merges may spell the same token.
    while (learned.tokens.size() < tokens) {
      const std::optional<TokenPair> best = take_best();
      if (!best) break;
      const auto left = static_cast<TokenId>(*best >> 32), right = static_cast<TokenId>(*best);
      const auto [joined, is_new] = ids.try_emplace(learned.tokens[left] + learned.tokens[right],
                                                    static_cast<TokenId>(learned.tokens.size()));
      if (is_new) learned.tokens.push_back(joined->first);
      learned.merges.emplace_back(left, right);
      for (const std::uint32_t word : std::exchange(pairs_[*best].words, {}))
        join(word, left, right, joined->second);
    }
    return learned;
  }

 private:
  struct Word {
    std::vector<TokenId> ids;
    Index count;
  };
  struct Occurrences {
    Index count = 0;
    std::vector<std::uint32_t> words;  // Some may have lost the pair since.
    bool has_grown = false;
  };

  void add_pair(TokenPair pair, std::size_t word) {
    Occurrences& seen = pairs_[pair];
    seen.count += words_[word].count;
    if (seen.words.empty() || seen.words.back() != word) seen.words.push_back(static_cast<std::uint32_t>(word));
    if (!std::exchange(seen.has_grown, true)) grown_.push_back(pair);
  }

  void remove_pair(TokenPair pair, std::size_t word) { pairs_[pair].count -= words_[word].count; }

  /// A count in the queue may be too high, and is corrected when it reaches the top.
  std::optional<TokenPair> take_best() {
    for (const TokenPair pair : std::exchange(grown_, {})) {
      Occurrences& seen = pairs_[pair];
      seen.has_grown = false;
      queue_.emplace(seen.count, ~pair);
    }
    while (!queue_.empty()) {
      const auto [count, inverted] = queue_.top();
      queue_.pop();
      const Index actual = pairs_[~inverted].count;
      if (actual > 0 && actual == count) return ~inverted;
      if (actual > 0) queue_.emplace(actual, inverted);
    }
    return std::nullopt;
  }

  void join(std::size_t word, TokenId left, TokenId right, TokenId joined) {
    std::vector<TokenId>& ids = words_[word].ids;
    std::size_t kept = 0;
    for (std::size_t at = 0; at < ids.size(); ++at) {
      if (ids[at] != left || at + 1 == ids.size() || ids[at + 1] != right) {
        ids[kept++] = ids[at];
        continue;
      }
      remove_pair(pair_of(left, right), word);
      if (kept > 0) {
        remove_pair(pair_of(ids[kept - 1], left), word);
        add_pair(pair_of(ids[kept - 1], joined), word);
      }
      if (++at + 1 < ids.size()) {
        remove_pair(pair_of(right, ids[at + 1]), word);
        add_pair(pair_of(joined, ids[at + 1]), word);
      }
      ids[kept++] = joined;
    }
    ids.resize(kept);
  }

  std::vector<Word> words_;
  std::unordered_map<TokenPair, Occurrences> pairs_;
  std::vector<TokenPair> grown_;
  std::priority_queue<std::pair<Index, TokenPair>> queue_;
};

}  // namespace gradus::detail
