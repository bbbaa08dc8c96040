#pragma once

#include <string>
#include <string_view>

namespace gradus::data {

/// Turns bytes that arrive in any pieces into valid UTF-8. An unfinished character waits for the next piece, and
/// bytes that cannot be part of one become U+FFFD.
class Utf8Stream {
 public:
  std::string push(std::string_view bytes) {
    std::string text;
    for (const char letter : bytes) {
      const auto byte = static_cast<unsigned char>(letter);
      if (!pending_.empty() && !continues(byte)) text += finish();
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
  unsigned lead() const { return static_cast<unsigned char>(pending_.front()); }

  /// The bytes in the pending character, or 0 if its first cannot start one.
  std::size_t length() const {
    if (lead() < 0x80) return 1;
    if (lead() < 0xC2 || lead() > 0xF4) return 0;
    if (lead() < 0xE0) return 2;
    return lead() < 0xF0 ? 3 : 4;
  }

  /// The second byte's range rules out overlong forms, surrogates, and numbers past U+10FFFF.
  bool continues(unsigned byte) const {
    if (byte < 0x80 || byte > 0xBF) return false;
    if (pending_.size() > 1) return true;
    return !(lead() == 0xE0 && byte < 0xA0) && !(lead() == 0xED && byte > 0x9F) &&
           !(lead() == 0xF0 && byte < 0x90) && !(lead() == 0xF4 && byte > 0x8F);
  }

  std::string pending_;
};

inline std::string valid_utf8(std::string_view bytes) {
  Utf8Stream stream;
  const std::string text = stream.push(bytes);
  return text + stream.finish();
}

}  // namespace gradus::data
