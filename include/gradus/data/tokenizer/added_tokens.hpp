#pragma once

// Finds a tokenizer's added tokens in text.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace gradus::detail {

using TokenId = std::uint32_t;

/// Strings such as <|endoftext|>, each of which is one token wherever it stands in a text.
class AddedTokens {
 public:
  struct Found {
    std::size_t length = 0;
    TokenId id = 0;
  };

  /// The text must not be empty.
  void add(std::string_view text, TokenId id) {
    std::size_t node = 0;
    for (const char byte : text) {
      node = children_.try_emplace(edge(node, byte), ids_.size()).first->second;
      if (node == ids_.size()) ids_.emplace_back();
    }
    ids_[node] = id;
    starts_[static_cast<unsigned char>(text.front())] = true;
    longest_ = std::max(longest_, text.size());
  }

  std::size_t longest() const { return longest_; }

  /// The longest token that the text starts with; its length is 0 if there is none.
  Found at_start_of(std::string_view text) const {
    Found found;
    for (std::size_t node = 0, length = 1; length <= text.size(); ++length) {
      const auto child = children_.find(edge(node, text[length - 1]));
      if (child == children_.end()) break;
      node = child->second;
      if (ids_[node]) found = {length, *ids_[node]};
    }
    return found;
  }

  /// Whether the text ends with a token.
  bool ends(std::string_view text) const {
    for (std::size_t length = 1; length <= std::min(longest_, text.size()); ++length) {
      if (at_start_of(text.substr(text.size() - length)).length == length) return true;
    }
    return false;
  }

  /// Calls `on_token` for each token and `on_text` for the text between them, in order.
  template <std::invocable<std::string_view> OnText, std::invocable<TokenId> OnToken>
  void split(std::string_view text, OnText on_text, OnToken on_token) const {
    std::size_t done = 0;
    for (std::size_t at = 0; longest_ > 0 && at < text.size(); ++at) {
      if (!starts_[static_cast<unsigned char>(text[at])]) continue;
      const Found found = at_start_of(text.substr(at));
      if (found.length == 0) continue;
      if (at > done) on_text(text.substr(done, at - done));
      on_token(found.id);
      done = at + found.length;
      at = done - 1;
    }
    if (done < text.size()) on_text(text.substr(done));
  }

 private:
  static std::size_t edge(std::size_t node, char byte) { return node << 8 | static_cast<unsigned char>(byte); }

  std::unordered_map<std::size_t, std::size_t> children_;  // A trie, whose root is node 0
  std::vector<std::optional<TokenId>> ids_{std::nullopt};
  std::array<bool, 256> starts_{};
  std::size_t longest_ = 0;
};

}  // namespace gradus::detail
