#pragma once

// tokenizer.json spells each byte as one visible character. Bytes that are visible in Latin-1 stand for themselves,
// and the other 68 take the characters from U+0100 on, in order.

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace gradus::detail {

inline constexpr std::array<unsigned, 256> kCharacterOfByte = [] {
  std::array<unsigned, 256> characters{};
  unsigned spare = 256;
  for (unsigned byte = 0; byte < 256; ++byte) {
    const bool is_visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = is_visible ? byte : spare++;
  }
  return characters;
}();

inline std::string byte_level_encode(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    const unsigned character = kCharacterOfByte[static_cast<unsigned char>(byte)];
    if (character >= 0x80) text += static_cast<char>(0xC0 | character >> 6);
    text += static_cast<char>(character < 0x80 ? character : 0x80 | (character & 0x3F));
  }
  return text;
}

/// The inverse, for valid UTF-8. Nothing if some character stands for no byte.
inline std::optional<std::string> byte_level_decode(std::string_view text) {
  static constexpr auto kByteOfCharacter = [] {
    std::array<int, 256 + 68> bytes{};
    bytes.fill(-1);
    for (unsigned byte = 0; byte < 256; ++byte) bytes[kCharacterOfByte[byte]] = static_cast<int>(byte);
    return bytes;
  }();
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned character = static_cast<unsigned char>(text[i]);
    if (character >= 0xE0) return std::nullopt;
    if (character >= 0x80) character = (character & 0x1F) << 6 | (static_cast<unsigned char>(text.at(++i)) & 0x3FU);
    if (character >= kByteOfCharacter.size() || kByteOfCharacter[character] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfCharacter[character]);
  }
  return bytes;
}

}  // namespace gradus::detail
