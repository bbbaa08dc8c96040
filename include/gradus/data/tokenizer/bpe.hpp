#pragma once

// Byte-pair encoding: a word starts as its bytes or characters, and neighbours join in the order in which the
// merges were learned.

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "gradus/data/tokenizer/added_tokens.hpp"
#include "gradus/data/tokenizer/merge_table.hpp"
#include "gradus/data/tokenizer/normalizer.hpp"
#include "gradus/data/tokenizer/splitter.hpp"

namespace gradus::detail {

inline constexpr std::size_t kMaxWordBytes = 16'000'000;

struct WordHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view word) const { return std::hash<std::string_view>{}(word); }
};

template <class Value>
using WordMap = std::unordered_map<std::string, Value, WordHash, std::equal_to<>>;

/// BPE over characters, as converted from SentencePiece.
struct PieceRules {
  enum class Prefix { kNever, kFirst, kAlways };  // Which parts between added tokens must start with a metaspace

  bool replaces_spaces = false;  // The pre-tokenizer Metaspace
  Prefix prefix = Prefix::kNever;
  bool splits_at_each_space = false;
  bool splits_at_runs = false;  // Before a run of spaces. That changes no id if no token reaches across.
  WordMap<TokenId> of_character{};
  TokenId unknown = kNoToken;  // For a character that neither has a token nor falls back to bytes
  bool fuses_unknown = false;
  bool strips_first_space = false;  // In decoding
};

struct BpeModel {
  std::vector<std::string> tokens;     // The bytes of each id
  std::array<TokenId, 256> of_byte{};  // kNoToken for a byte that the vocabulary lacks
  MergeTable merges;
  WordMap<TokenId> whole_words;       // With ignore_merges, these are looked up before merging.
  std::array<AddedTokens, 2> added;   // `tokenizers` finds those that are not "normalized" first.
  std::vector<Splitter> splitters;    // Each cuts the pieces of the one before. None if nothing can merge.
  std::optional<Splitter> safe_cuts;  // Where text may be cut without changing its words, if that is known
  bool can_cut = true;                // False if added tokens could be hidden in the text before its normalizer
  AddedTokens all_added;              // As they stand in the text
  std::unordered_map<TokenId, std::string> added_text;
  Normalizer normalizer;
  std::optional<PieceRules> pieces;  // Unset in byte-level BPE
  std::optional<TokenId> end_of_text;
  std::vector<TokenId> start_tokens;  // What the post-processor puts before a text
  std::string json;
  std::string later_tokens;  // The added tokens that only tokenizer_config.json has, as its added_tokens_decoder
  bool ends_turns =
      false;  // Whether `end_of_text` is a chat's end of turn, beside another token for the end of a text
  bool is_as_its_json = true;  // Whether tokenizer.json alone gives the same

  bool is_bytes() const { return !pieces && splitters.empty(); }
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
    if (model.pieces) {
      add_characters(model, *model.pieces, word);
    } else {
      for (const char byte : word) add(model.of_byte[static_cast<unsigned char>(byte)]);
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

  void add(TokenId id) {
    if (id != kNoToken) symbols_.push_back({id, end() - 1, end() + 1});
  }

  void add_characters(const BpeModel& model, const PieceRules& rules, std::string_view word) {
    const auto id_of = [&](char byte) { return model.of_byte[static_cast<unsigned char>(byte)]; };
    TokenId unknown = kNoToken;  // It is held back, so that the next can fuse with it.
    for (std::string_view character; !word.empty(); word.remove_prefix(character.size())) {
      character = word.substr(0, utf8_length(word.front()));
      if (const auto known = rules.of_character.find(character); known != rules.of_character.end()) {
        add(std::exchange(unknown, kNoToken));
        add(known->second);
      } else if (std::ranges::none_of(character, [&](char byte) { return id_of(byte) == kNoToken; })) {
        for (const char byte : character) add(id_of(byte));
      } else {
        if (!rules.fuses_unknown) add(unknown);
        unknown = rules.unknown;
      }
    }
    add(unknown);
  }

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
