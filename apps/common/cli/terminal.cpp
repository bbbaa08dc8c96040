#include "common/cli/terminal.hpp"

#include <unistd.h>

#include "gradus/core/error.hpp"
#include "gradus/data/utf8.hpp"

namespace gradus::apps {

std::string inert_on_terminal(std::string_view text, int descriptor) {
  if (isatty(descriptor) == 0) return std::string(text);
  std::string shown;
  for (std::size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    const std::string_view character = text.substr(0, detail::utf8_length(text.front()));
    const bool is_valid = !character.empty() && detail::valid_utf8_length(character) == character.size();
    length = is_valid ? character.size() : 1;
    const unsigned first = static_cast<unsigned char>(text[0]), last = static_cast<unsigned char>(text[length - 1]);
    if (!is_valid || (first < 0x20 && first != '\n' && first != '\t')) {
      shown += fmt::format("\\x{:02x}", first);
    } else if (first == 0x7F || (first == 0xC2 && last < 0xA0)) {  // JSON may hold these, so in its notation
      shown += fmt::format("\\u{:04x}", last);
    } else {
      shown += character;
    }
  }
  return shown;
}

}  // namespace gradus::apps
