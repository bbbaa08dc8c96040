#pragma once

// The hash table of BPE merges.

#include <bit>
#include <cstdint>
#include <vector>

#include "gradus/core/random.hpp"
#include "gradus/data/tokenizer/added_tokens.hpp"

namespace gradus::detail {

inline constexpr TokenId kNoToken = 0xFFFFFFFF;

using TokenPair = std::uint64_t;
constexpr TokenPair pair_of(TokenId left, TokenId right) { return TokenPair{left} << 32 | right; }

struct Merge {
  std::uint32_t rank = 0;
  TokenId joined = kNoToken;
};

/// What each pair of tokens becomes. Encoding spends much of its time here, so it is one flat, half-empty array.
class MergeTable {
 public:
  explicit MergeTable(std::size_t capacity = 0) : slots_(std::bit_ceil(2 * capacity + 1)) {}

  void set(TokenPair pair, Merge merge) { slots_[place(pair)] = {pair, merge}; }

  /// Its `joined` is kNoToken if the pair does not merge.
  Merge find(TokenPair pair) const { return slots_[place(pair)].merge; }

 private:
  struct Slot {
    TokenPair pair = 0;
    Merge merge;
  };

  std::size_t place(TokenPair pair) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = mix64(pair) & mask;
    while (slots_[at].merge.joined != kNoToken && slots_[at].pair != pair) at = (at + 1) & mask;
    return at;
  }

  std::vector<Slot> slots_;
};

}  // namespace gradus::detail
