#pragma once

// The BPE encoder: splits text into words, and merges each word into tokens.

#include <bit>
#include <cstring>
#include <memory>
#include <vector>

#include "gradus/data/bpe.hpp"
#include "gradus/data/utf8.hpp"

namespace gradus::detail {

/// Turns text into ids, on one thread. It caches the ids of recent short words.
class Encoder {
 public:
  static constexpr std::size_t kLargestCache = std::size_t{1} << 17;

  explicit Encoder(std::shared_ptr<const BpeModel> model, std::size_t cached_words = kLargestCache)
      : model_(std::move(model)),
        splitters_(model_->splitters),
        safe_cuts_(model_->safe_cuts),
        cache_(splitters_.empty() ? 1 : std::bit_ceil(std::min(cached_words, kLargestCache))) {}

  void append(std::string_view text, std::vector<TokenId>& ids) {
    split(
        text, [&](std::string_view word) { append_word(word, ids); }, [&](TokenId id) { ids.push_back(id); });
  }

  /// Calls `on_word` for each word and `on_token` for each added token, in order.
  template <std::invocable<std::string_view> OnWord, std::invocable<TokenId> OnToken>
  void split(std::string_view text, OnWord on_word, OnToken on_token) {
    if (!splitters_.empty()) {
      const std::size_t valid = valid_utf8_length(text);
      require(valid == text.size(), "encode", "text must be UTF-8; got a bad byte at offset {}", valid);
    }
    const auto on_plain = [&](std::string_view plain) { split_words(plain, on_word); };
    model_->added[0].split(
        text, [&](std::string_view part) { model_->added[1].split(part, on_plain, on_token); }, on_token);
  }

  /// A position from `from` on at which a cut changes no id, whatever follows the text. 0 if there is none.
  std::size_t safe_cut(std::string_view text, std::size_t from) {
    const std::size_t margin = std::max(model_->added[0].longest(), model_->added[1].longest());
    for (std::size_t at = from; at + margin < text.size();) {
      while (at < text.size() && is_continuation_byte(text[at])) ++at;
      if (!splitters_.empty()) {
        const auto match = safe_cuts_ ? safe_cuts_->find(text, at) : std::nullopt;
        if (!match) return 0;
        at = match->last;
      }
      if (at + margin < text.size() && !is_inside_added_token(text, at, margin)) return at;
      if (splitters_.empty()) ++at;
    }
    return 0;
  }

 private:
  struct CachedWord {
    std::array<std::uint64_t, 2> key{};  // Up to 15 bytes, and their count
    std::array<TokenId, 3> ids{};
    std::uint32_t count = 0;
  };

  bool is_inside_added_token(std::string_view text, std::size_t cut, std::size_t margin) const {
    for (std::size_t start = cut - std::min(cut, margin); start < cut; ++start) {
      for (const AddedTokens& added : model_->added) {
        if (start + added.at_start_of(text.substr(start)).length > cut) return true;
      }
    }
    return false;
  }

  /// Each splitter's matches, and the gaps between them, are the pieces that the next one cuts.
  template <std::invocable<std::string_view> OnWord>
  void split_words(std::string_view text, OnWord& on_word) {
    if (splitters_.empty()) return on_word(text);
    for (levels_.assign(1, {text}); !levels_.empty();) {
      Level& level = levels_.back();
      if (level.done == level.text.size()) {
        levels_.pop_back();
        continue;
      }
      if (level.match.last <= level.done) {
        const Match none{level.text.size(), level.text.size()};
        level.match = splitters_[levels_.size() - 1].find(level.text, level.done).value_or(none);
      }
      const std::size_t last = level.match.first > level.done ? level.match.first : level.match.last;
      const std::string_view piece = level.text.substr(level.done, last - level.done);
      level.done = last;
      if (levels_.size() == splitters_.size()) {
        on_word(piece);
      } else {
        levels_.push_back({piece});
      }
    }
  }

  void append_word(std::string_view word, std::vector<TokenId>& ids) {
    if (splitters_.empty()) {
      for (const char byte : word) {
        if (const TokenId id = model_->of_byte[static_cast<unsigned char>(byte)]; id != kNoToken) ids.push_back(id);
      }
      return;
    }
    if (word.size() > 15) return merger_.append(*model_, word, ids);
    std::array<std::uint64_t, 2> key{0, std::uint64_t{word.size()} << 56};
    for (std::size_t i = 0; i < word.size(); ++i) {
      const std::uint64_t bits = std::uint64_t{static_cast<unsigned char>(word[i])} << i % 8 * 8;
      if (i < 8) {
        key[0] |= bits;
      } else {
        key[1] |= bits;
      }
    }
    constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15;
    CachedWord& slot = cache_[((key[0] * kOdd >> 7 ^ key[0] ^ key[1]) * kOdd >> 47) & (cache_.size() - 1)];
    if (slot.key[0] == key[0] && slot.key[1] == key[1]) {
      for (std::uint32_t i = 0; i < slot.count; ++i) ids.push_back(slot.ids[i]);
      return;
    }
    const std::size_t before = ids.size();
    merger_.append(*model_, word, ids);
    if (ids.size() - before > slot.ids.size()) return;
    slot.key = key;
    slot.count = static_cast<std::uint32_t>(ids.size() - before);
    std::copy(ids.end() - slot.count, ids.end(), slot.ids.begin());
  }

  struct Level {
    std::string_view text;
    std::size_t done = 0;
    Match match{0, 0};
  };

  std::shared_ptr<const BpeModel> model_;
  std::vector<Splitter> splitters_;
  std::optional<Splitter> safe_cuts_;
  std::vector<Level> levels_;
  std::vector<CachedWord> cache_;
  WordMerger merger_;
};

}  // namespace gradus::detail
