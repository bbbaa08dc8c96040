#pragma once

// The BPE encoder: splits text into words, and merges each word into tokens.

#include <bit>
#include <cstring>
#include <memory>
#include <vector>

#include "gradus/data/tokenizer/bpe.hpp"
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
        cache_(model_->is_bytes() ? 1 : std::bit_ceil(std::min(cached_words, kLargestCache))) {}

  /// A text that `continues` another gets no space of SentencePiece's before it.
  void append(std::string_view text, std::vector<TokenId>& ids, bool continues = false) {
    // Without `this` in the list, nvcc and g++ would order the captures differently.
    split(
        text, [&, this](std::string_view word) { append_word(word, ids); }, [&](TokenId id) { ids.push_back(id); },
        continues);
  }

  /// Calls `on_word` for each word and `on_token` for each added token, in order.
  template <std::invocable<std::string_view> OnWord, std::invocable<TokenId> OnToken>
  void split(std::string_view text, OnWord on_word, OnToken on_token, bool continues = false) {
    if (!model_->is_bytes() || model_->normalizer.changes_text()) {
      const std::size_t valid = valid_utf8_length(text);
      require(valid == text.size(), "encode", "text must be UTF-8; got a bad byte at offset {}", valid);
    }
    bool is_first = true;
    const auto on_added = [&](TokenId id) {
      is_first = false;
      on_token(id);
    };
    const auto on_plain = [&](std::string_view plain) {
      if (!model_->pieces) return split_words(plain, on_word);
      const auto prefix = model_->pieces->prefix;
      const bool is_prefixed =
          is_first ? prefix != PieceRules::Prefix::kNever && !continues : prefix == PieceRules::Prefix::kAlways;
      split_pieces(*model_->pieces, plain, is_prefixed, on_word);
    };
    const auto on_part = [&](std::string_view part) {
      if (!model_->normalizer.changes_text()) return model_->added[1].split(part, on_plain, on_added);
      model_->added[1].split(model_->normalizer(part, !(continues && is_first)), on_plain, on_added);
    };
    model_->added[0].split(text, on_part, on_added);
  }

  /// A position from `from` on at which a cut changes no id, whatever follows the text. 0 if there is none.
  std::size_t safe_cut(std::string_view text, std::size_t from) {
    const std::size_t margin = model_->all_added.longest();
    if (!model_->can_cut) return 0;
    if (model_->pieces) return cut_before_space(text, from, margin);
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
      if (start + model_->all_added.at_start_of(text.substr(start)).length > cut) return true;
    }
    return false;
  }

  /// Not right after an added token, where a text starts anew.
  std::size_t cut_before_space(std::string_view text, std::size_t from, std::size_t margin) const {
    for (std::size_t at = std::max<std::size_t>(from, 1);
         (at = text.find(' ', at)) < text.size() - std::min(margin, text.size()); ++at) {
      const bool starts_run = text[at - 1] != ' ' && !text.substr(0, at).ends_with(kMetaspace);
      const bool follows_token = margin > 0 && model_->all_added.ends(text.substr(0, at));
      if (starts_run && !follows_token && !is_inside_added_token(text, at, margin)) return at;
    }
    return 0;
  }

  template <std::invocable<std::string_view> OnWord>
  static void split_pieces(const PieceRules& rules, std::string_view plain, bool is_prefixed, OnWord& on_word) {
    std::string spelled = rules.replaces_spaces ? replace_all(plain, " ", kMetaspace) : std::string(plain);
    if (is_prefixed && !spelled.starts_with(kMetaspace)) spelled.insert(0, kMetaspace);
    const std::string_view text = spelled;
    std::size_t done = 0;
    for (std::size_t at = 1; (at = text.find(kMetaspace, at)) != std::string_view::npos; ++at) {
      if (rules.splits_at_each_space || (rules.splits_at_runs && !text.substr(0, at).ends_with(kMetaspace))) {
        on_word(text.substr(done, at - done));
        done = at;
      }
    }
    on_word(text.substr(done));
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
    if (model_->is_bytes()) {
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
