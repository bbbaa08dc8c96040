#pragma once

// Escapes text for HTML and SVG.

#include <string>
#include <string_view>

namespace gradus::apps {

/// The result is safe inside an element or a quoted attribute.
inline std::string escaped(std::string_view text) {
  std::string markup;
  for (const char letter : text) {
    const bool is_special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    markup += is_special ? "&#" + std::to_string(int{letter}) + ";" : std::string(1, letter);
  }
  return markup;
}

}  // namespace gradus::apps
