#include "common/cli/toml.hpp"

// On a header such as `[=`, toml++ breaks an assumption of its own just before it reports the error. So its
// assumptions must neither abort nor, as they do under NDEBUG, guide the optimiser.
#pragma push_macro("NDEBUG")
#undef NDEBUG
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>
#pragma pop_macro("NDEBUG")

#include <algorithm>
#include <sstream>

#include "gradus/data/corpus/text_reader.hpp"

namespace gradus::apps {

namespace {

[[noreturn]] void reject_line(const std::string& origin, const toml::source_region& place,
                              const std::string& reason) {
  fail("read", "{}, line {}: {}", origin, place.begin.line, reason);
}

std::string text_of(const toml::node& value, const std::string& key, const std::string& origin) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* number = value.as_integer()) return std::to_string(number->get());
  if (const auto* number = value.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* truth = value.as_boolean()) return truth->get() ? "true" : "false";
  reject_line(origin, value.source(),
              value.is_table() ? "tables are not supported; write every setting at the top level"
                               : fmt::format("'{}' must be text, a number, true, false or a list of those", key));
}

/// toml++ limits the nesting of values, but would overflow the stack on a.a.a...
void require_shallow_keys(std::string_view text, const std::string& origin) {
  Index dots = 0;
  for (const char letter : text) {
    dots = letter == '\n' || letter == ',' ? 0 : dots + (letter == '.' ? 1 : 0);
    require(dots <= 1000, "read", "{}: a key or a value may have at most 1000 dots", origin);
  }
}

}  // namespace

Settings parse_toml(std::string_view text, const std::string& origin) {
  require_shallow_keys(text, origin);
  toml::table table;
  try {
    table = toml::parse(text);
  } catch (const toml::parse_error& error) {
    reject_line(
        origin, error.source(),
        fmt::format("{}. Text needs straight quotes, and a Windows path 'single quotes'", error.description()));
  }
  Settings settings;
  for (const auto& [name, value] : table) {
    std::string key(name.str());
    std::ranges::replace(key, '_', '-');
    if (settings.contains(key)) reject_line(origin, value.source(), fmt::format("'{}' is set twice", key));
    std::vector<std::string>& values = settings[key];
    if (const auto* list = value.as_array()) {
      for (const toml::node& item : *list) values.push_back(text_of(item, key, origin));
    } else {
      values.push_back(text_of(value, key, origin));
    }
  }
  return settings;
}

Settings read_toml(const std::string& path) { return parse_toml(data::read_text(path, "UTF-8", 1'000'000), path); }

std::string toml_string(std::string_view text) {
  require(detail::valid_utf8_length(text) == text.size(), "flags",
          "'{}' is not UTF-8, so it cannot be stored among the settings; rename it, or link to it", text);
  std::ostringstream quoted;
  quoted << toml::toml_formatter(toml::value<std::string>(text), toml::format_flags::allow_unicode_strings);
  return quoted.str();
}

}  // namespace gradus::apps
