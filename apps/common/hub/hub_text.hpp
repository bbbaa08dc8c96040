#pragma once

// String helpers for the hub client.

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <string>
#include <string_view>

namespace gradus::apps {

/// An empty variable counts as unset.
inline std::string environment_variable(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

inline std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

inline std::string trimmed(std::string_view text, std::string_view padding = " \t\r\n\v\f") {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(padding) + 1));
}

inline bool is_alphanumeric_or(std::string_view others, char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || others.find(letter) != std::string_view::npos;
}

/// Commits and ETags from a server become file names, so only these pass.
inline bool is_safe_id(std::string_view text) {
  return !text.empty() && text.size() <= 200 &&
         std::ranges::all_of(text, [](char letter) { return is_alphanumeric_or("_-", letter); });
}

/// A SHA-1 or a SHA-256.
inline bool is_hash(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace gradus::apps
