#pragma once

// Byte-pair encoding: a word starts as its bytes, and neighbours join in the order in which the merges were
// learned.

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "gradus/data/added_tokens.hpp"
#include "gradus/data/merge_table.hpp"
#include "gradus/data/splitter.hpp"

namespace gradus::detail {

inline constexpr std::size_t kMaxWordBytes = 16'000'000;

struct WordHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view word) const { return std::hash<std::string_view>{}(word); }
};

template <class Value>
using WordMap = std::unordered_map<std::string, Value, WordHash, std::equal_to<>>;

struct BpeModel {
  std::vector<std::string> tokens;     // The bytes of each id
  std::array<TokenId, 256> of_byte{};  // kNoToken for a byte that the vocabulary lacks
  MergeTable merges;
  WordMap<TokenId> whole_words;       // With ignore_merges, these are looked up before merging.
  std::array<AddedTokens, 2> added;   // `tokenizers` finds those that are not "normalized" first.
  std::vector<Splitter> splitters;    // Each cuts the pieces of the one before. None if nothing can merge.
  std::optional<Splitter> safe_cuts;  // Where text may be cut without changing its words, if that is known
  std::optional<TokenId> end_of_text;
  std::string json;
};

/// Merges one word at a time, in O(n log n) for n bytes.
class WordMerger {
 public:
  void append(const BpeModel& model, std::string_view word, std::vector<TokenId>& ids) {
    if (const auto whole = model.whole_words.find(word); whole != model.whole_words.end()) {
      ids.push_back(whole->second);
      return;
    }
    require(word.size() <= kMaxWordBytes, "encode", "a word may have at most 16 MB; got {} bytes", word.size());
    symbols_.clear();
    for (const char byte : word) {
      const TokenId id = model.of_byte[static_cast<unsigned char>(byte)];
      if (id != kNoToken) symbols_.push_back({id, end() - 1, end() + 1});
    }
    for (Position left = 0; left < end(); ++left) queue_merge(model, left);
    while (!queue_.empty()) {
      std::pop_heap(queue_.begin(), queue_.end(), std::greater{});
      const std::uint64_t best = queue_.back();
      queue_.pop_back();
      const auto left = static_cast<Position>(best);
      const Merge merge = symbols_[left].with_next;
      if (merge.joined != kNoToken && merge.rank == best >> 32) join(model, left);  // Otherwise it is stale.
    }
    for (Position at = 0; at < end(); at = symbols_[at].next) ids.push_back(symbols_[at].id);
  }

 private:
  using Position = std::uint32_t;  // Any value from end() up means "none".
  struct Symbol {
    TokenId id;
    Position previous, next;
    Merge with_next{};
  };

  Position end() const { return static_cast<Position>(symbols_.size()); }

  void queue_merge(const BpeModel& model, Position left) {
    if (left >= end()) return;
    Symbol& symbol = symbols_[left];
    symbol.with_next =
        symbol.next < end() ? model.merges.find(pair_of(symbol.id, symbols_[symbol.next].id)) : Merge{};
    if (symbol.with_next.joined == kNoToken) return;
    queue_.push_back(std::uint64_t{symbol.with_next.rank} << 32 | left);
    std::push_heap(queue_.begin(), queue_.end(), std::greater{});
  }

  void join(const BpeModel& model, Position left) {
    Symbol &kept = symbols_[left], &removed = symbols_[kept.next];
    kept.id = kept.with_next.joined;
    kept.next = removed.next;
    removed.with_next = {};
    if (kept.next < end()) symbols_[kept.next].previous = left;
    queue_merge(model, kept.previous);
    queue_merge(model, left);
  }

  std::vector<Symbol> symbols_;
  std::vector<std::uint64_t> queue_;  // Rank, then position: the lowest rank first, and the leftmost of those
};

}  // namespace gradus::detail
