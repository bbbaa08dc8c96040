#pragma once

// What a tokenizer does to text before it cuts it into words.

#ifdef GRADUS_WITH_UTF8PROC
#include <utf8proc.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

#include "gradus/core/error.hpp"

namespace gradus::detail {

/// U+2581, which stands for a space in the vocabularies of SentencePiece.
inline constexpr std::string_view kMetaspace = "\xE2\x96\x81";

inline std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = 0; (at = text.find(from)) != std::string_view::npos; text.remove_prefix(at + from.size()))
    result.append(text.substr(0, at)).append(to);
  return result.append(text);
}

/// The text must be valid UTF-8.
inline std::string to_nfc([[maybe_unused]] std::string_view text) {
#ifdef GRADUS_WITH_UTF8PROC
  utf8proc_uint8_t* bytes = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
                                 static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  if (size < 0) fail("encode", "NFC failed: {}", utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(bytes), static_cast<std::size_t>(size)};
#else
  fail("tokenizer",
       "the normalizer NFC needs utf8proc, and this build has none; install it (libutf8proc-dev) and run CMake "
       "again");
#endif
}

struct Normalizer {
  bool composes = false;         // NFC
  bool prepends = false;         // A metaspace before each text
  bool replaces_spaces = false;  // By metaspaces

  bool changes_text() const { return composes || prepends || replaces_spaces; }

  std::string operator()(std::string_view text, bool is_start = true) const {
    std::string result(prepends && is_start ? kMetaspace : "");
    if (!composes) result += text;
    // utf8proc is slow, so it gets only the runs beyond ASCII, each with the letter that it may join.
    const auto is_ascii = [](char byte) { return static_cast<unsigned char>(byte) < 0x80; };
    for (auto done = text.begin(); composes && done != text.end();) {
      auto first = std::find_if_not(done, text.end(), is_ascii);
      const auto last = std::find_if(first, text.end(), is_ascii);
      if (first != done && first != last) --first;
      result.append(done, first);
      if (first != last) result += to_nfc({first, last});
      done = last;
    }
    return replaces_spaces ? replace_all(result, " ", kMetaspace) : result;
  }
};

}  // namespace gradus::detail
