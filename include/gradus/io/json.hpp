#pragma once

// Parses JSON files, with limits on size and depth, and errors that name the file.

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "gradus/io/file.hpp"

namespace gradus::detail {

using Json = nlohmann::json;

inline constexpr std::size_t kMaxJsonBytes = 100'000'000;
inline constexpr int kMaxJsonDepth = 64;

/// The library's message without its "[json.exception...]" tag.
inline std::string json_problem(const Json::exception& error) {
  std::string_view message = error.what();
  message = message.substr(message.find(' ') + 1, 200);
  // Its "line 1" would mislead in a record of JSON Lines.
  constexpr std::string_view kFirstLine = "parse error at line 1, ";
  if (!message.starts_with(kFirstLine)) return std::string(message);
  return "parse error at " + std::string(message.substr(kFirstLine.size()));
}

inline bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size() && depth <= kMaxJsonDepth; ++i) {
    const char letter = text[i];
    if (letter == '"') in_string = !in_string;
    if (in_string && letter == '\\') ++i;
    if (!in_string && (letter == '[' || letter == '{')) ++depth;
    if (!in_string && (letter == ']' || letter == '}')) --depth;
  }
  return depth > kMaxJsonDepth;
}

/// Parses a JSON object and gives it to `interpret`. Every error, a missing key included, names `path`.
template <std::invocable<const Json&> Interpret>
auto with_json(std::string_view text, const io::Path& path, Interpret interpret) {
  if (text.size() > kMaxJsonBytes) reject_file(path, "JSON is limited to 100 MB; got {} bytes", text.size());
  if (nests_too_deeply(text)) reject_file(path, "JSON may nest at most {} levels deep", kMaxJsonDepth);
  // The library would stop at a NUL, and drop the rest unseen.
  if (text.find('\0') != std::string_view::npos)
    reject_file(path, "JSON must be UTF-8, and this has a NUL byte; data in UTF-16 needs --encoding utf-16le");
  try {
    const Json json = Json::parse(text);
    if (!json.is_object()) reject_file(path, "expected a JSON object; got {}", json.type_name());
    return interpret(json);
  } catch (const Json::exception& error) {
    reject_file(path, "{}", json_problem(error));
  }
}

template <std::invocable<const Json&> Interpret>
auto with_json_file(const io::Path& path, Interpret interpret) {
  const MappedFile file(path);
  file.reject_lfs_pointer();
  return with_json(file.bytes(), path, interpret);
}

/// An empty object if there is no such file.
inline Json json_if_present(const io::Path& path) {
  return exists(path) ? with_json_file(path, [](const Json& json) { return json; }) : Json::object();
}

/// A size or an id. The library would also take a fraction or a negative number, and convert it.
inline Index json_count(const Json& value, std::string_view what, const io::Path& path) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > std::uint64_t{1} << 56) {
    reject_file(path, "{} must be a whole number that is not negative; got {:.40}", what, value.dump());
  }
  return value.get<Index>();
}

}  // namespace gradus::detail
