#include "support/toml.hpp"

#include <algorithm>
#include <charconv>

#include "gradus/data/text_reader.hpp"

namespace gradus::apps {

namespace {

constexpr std::string_view kEscapeLetters = "btnfr\"\\", kEscapedBytes = "\b\t\n\f\r\"\\";

std::string utf8_of(unsigned character) {
  if (character < 0x80) return {static_cast<char>(character)};
  std::string bytes;
  unsigned room = 0x3F;  // What the first byte can still hold
  for (; character > room; character >>= 6, room >>= 1)
    bytes.insert(0, 1, static_cast<char>(0x80 | (character & 0x3F)));
  return static_cast<char>((~room << 1 & 0xFF) | character) + bytes;
}

class TomlReader {
 public:
  TomlReader(std::string_view text, const std::string& origin) : text_(text), rest_(text), origin_(origin) {}

  Settings settings() {
    Settings all;
    for (skip_blank_lines(); !rest_.empty(); skip_blank_lines()) {
      if (rest_.starts_with('[')) reject("tables are not supported; write every setting at the top level");
      std::string key = is_at_quote() ? quoted() : word();
      std::replace(key.begin(), key.end(), '_', '-');
      skip_to_line_end();
      if (!take('=')) reject(fmt::format("expected '=' after '{}'", key));
      if (all.contains(key)) reject(fmt::format("'{}' is set twice", key));
      skip_to_line_end();
      all[key] = take('[') ? list() : std::vector{value()};
      skip_to_line_end();
      if (!rest_.empty() && !take('\n')) reject(fmt::format("unexpected text after the value of '{}'", key));
    }
    return all;
  }

 private:
  [[noreturn]] void reject(const std::string& reason) const {
    const std::string_view done = text_.substr(0, text_.size() - rest_.size());
    fail("read", "{}, line {}: {}", origin_, std::count(done.begin(), done.end(), '\n') + 1, reason);
  }

  bool take(char letter) {
    const bool is_there = rest_.starts_with(letter);
    if (is_there) rest_.remove_prefix(1);
    return is_there;
  }

  std::string_view take_until(std::size_t end) {
    const std::string_view part = rest_.substr(0, end);
    rest_.remove_prefix(part.size());
    return part;
  }

  void skip_to_line_end() {
    take_until(rest_.find_first_not_of(" \t"));
    if (take('#')) take_until(rest_.find('\n'));
  }

  void skip_blank_lines() {
    do {
      skip_to_line_end();
    } while (take('\n'));
  }

  bool is_at_quote() const { return rest_.starts_with('"') || rest_.starts_with('\''); }

  std::string word() {
    const std::string_view letters = take_until(rest_.find_first_of(" \t\n#=,[]\"'"));
    if (letters.empty()) reject("expected a name or a value");
    return std::string(letters);
  }

  std::string value() {
    if (is_at_quote()) return quoted();
    std::string bare = word();
    if (bare == "true" || bare == "false") return bare;
    if (bare.find_first_not_of("0123456789+-._eE") != std::string::npos)
      reject("put text in straight quotes; got " + bare);
    std::erase(bare, '_');
    return bare.substr(bare.starts_with('+') ? 1 : 0);
  }

  std::vector<std::string> list() {
    std::vector<std::string> values;
    for (skip_blank_lines(); !take(']'); skip_blank_lines()) {
      values.push_back(value());
      skip_blank_lines();
      if (!take(',') && !rest_.starts_with(']')) reject("expected ',' or ']' in a list");
    }
    return values;
  }

  std::string quoted() {
    if (rest_.starts_with(R"(""")") || rest_.starts_with("'''")) reject(R"(write a string on one line, with \n)");
    const char quote = take_until(1).front();
    std::string text;
    while (!take(quote)) {
      if (rest_.empty() || rest_.starts_with('\n')) reject("a string is not closed");
      text += quote == '"' && take('\\') ? escape() : std::string(take_until(1));
    }
    return text;
  }

  std::string escape() {
    const char letter = rest_.empty() ? ' ' : take_until(1).front();
    if (const auto at = kEscapeLetters.find(letter); at != std::string_view::npos) return {kEscapedBytes[at]};
    const std::size_t length = letter == 'u' ? 4 : 8;
    const std::string_view digits = take_until(letter == 'u' || letter == 'U' ? length : 0);
    unsigned character = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), character, 16).ptr;
    if (end != digits.data() + length || character > 0x10FFFF) {
      reject(fmt::format(R"(\{} is not a valid escape; put a Windows path in 'single quotes')", letter));
    }
    return utf8_of(character);
  }

  std::string_view text_, rest_;
  const std::string& origin_;
};

}  // namespace

Settings parse_toml(std::string_view text, const std::string& origin) {
  return TomlReader(text, origin).settings();
}

Settings read_toml(const std::string& path) { return parse_toml(data::read_text(path, "UTF-8", 1'000'000), path); }

std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char byte : text) {
    if (const auto at = kEscapedBytes.find(byte); at != std::string_view::npos) {
      quoted += {'\\', kEscapeLetters[at]};
    } else if (static_cast<unsigned char>(byte) < 0x20 || byte == 0x7F) {
      quoted += fmt::format("\\u{:04X}", static_cast<int>(byte));
    } else {
      quoted += byte;
    }
  }
  return quoted + "\"";
}

}  // namespace gradus::apps
