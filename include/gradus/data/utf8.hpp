#pragma once

// UTF-8 validation, and the repair of invalid or incomplete sequences.

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace gradus::detail {

constexpr bool is_continuation_byte(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

/// The bytes in a character that starts with `lead`, or 0 if none does.
constexpr std::size_t utf8_length(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  if (byte < 0x80) return 1;
  if (byte < 0xC2 || byte > 0xF4) return 0;
  if (byte < 0xE0) return 2;
  return byte < 0xF0 ? 3 : 4;
}

/// The second byte's range rules out overlong forms, surrogates, and numbers past U+10FFFF.
constexpr bool continues_utf8(std::string_view start, char next) {
  if (!is_continuation_byte(next)) return false;
  if (start.size() > 1) return true;
  const auto lead = static_cast<unsigned char>(start.front()), byte = static_cast<unsigned char>(next);
  if (lead == 0xE0) return byte >= 0xA0;
  if (lead == 0xED) return byte <= 0x9F;
  if (lead == 0xF0) return byte >= 0x90;
  return lead != 0xF4 || byte <= 0x8F;
}

/// How many of the first bytes are whole, valid characters.
inline std::size_t valid_utf8_length(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    std::uint64_t eight = 0x80;
    if (text.size() - at >= sizeof eight) std::memcpy(&eight, text.data() + at, sizeof eight);
    if ((eight & 0x8080808080808080) == 0) {
      at += sizeof eight;
      continue;
    }
    const std::size_t length = utf8_length(text[at]);
    if (length == 0 || length > text.size() - at) return at;
    for (std::size_t i = 1; i < length; ++i) {
      if (!continues_utf8({text.data() + at, i}, text[at + i])) return at;
    }
    at += length;
  }
  return text.size();
}

}  // namespace gradus::detail

namespace gradus::data {

/// Turns bytes that arrive in any pieces into valid UTF-8. An unfinished character waits for the next piece, and
/// bytes that cannot be part of one become U+FFFD.
class Utf8Stream {
 public:
  std::string push(std::string_view bytes) {
    std::string text;
    for (const char letter : bytes) {
      if (!pending_.empty() && !detail::continues_utf8(pending_, letter)) text += finish();
      pending_ += letter;
      if (length() == 0) text += finish();
      if (!pending_.empty() && pending_.size() == length()) {
        text += pending_;
        pending_.clear();
      }
    }
    return text;
  }

  /// What is left at the end: U+FFFD for a character that was cut off.
  std::string finish() {
    const bool was_cut = !pending_.empty();
    pending_.clear();
    return was_cut ? "\xEF\xBF\xBD" : "";
  }

 private:
  std::size_t length() const { return detail::utf8_length(pending_.front()); }

  std::string pending_;
};

inline std::string valid_utf8(std::string_view bytes) {
  Utf8Stream stream;
  const std::string text = stream.push(bytes);
  return text + stream.finish();
}

}  // namespace gradus::data
