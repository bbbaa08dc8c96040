#pragma once

// The patterns in a tokenizer.json are Oniguruma's. This rewrites one for PCRE2, which reads some of the same text
// differently. What is not known to mean the same in both is refused.

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>
#include <vector>

#include "gradus/core/error.hpp"
#include "gradus/data/utf8.hpp"

namespace gradus::detail {

class PatternTranslator {
 public:
  explicit PatternTranslator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string translate() {
    if (take("(?i)")) {  // Anywhere else, it would also enclose the alternatives that follow it.
      result_ = "(?i)";
      ignores_case_ = true;
    }
    while (!rest_.empty()) {
      if (rest_.starts_with('(')) {
        open_group();
      } else if (take(")")) {
        close_group();
      } else if (!quantifier()) {
        atom_ = result_.size();
        result_ += rest_.starts_with('[') ? character_class() : item(false);
      }
    }
    return result_;
  }

 private:
  // PCRE2 counts U+180E as a space, and Unicode and Oniguruma do not.
  static constexpr std::string_view kSpaces = R"(\t-\r\x{85}\p{Z})";
  static constexpr std::string_view kAllButSpaces =
      R"(\x00-\x08\x0e-\x1f\x21-\x84\x86-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e})"
      R"(\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{10ffff})";

  struct Group {
    std::size_t start;
    bool ignored_case;
  };

  [[noreturn]] void refuse(std::string_view what) const {
    fail("tokenizer", "the pattern '{:.80}' has '{:.20}', which is not supported", pattern_, what);
  }

  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  std::string take_bytes(std::size_t count) {
    const std::string taken(rest_.substr(0, count));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void open_group() {
    groups_.push_back({result_.size(), ignores_case_});
    for (const std::string_view start : {"(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>", "(?i:"}) {
      if (!take(start)) continue;
      ignores_case_ |= start == "(?i:";
      result_ += start;
      return;
    }
    if (rest_.starts_with("(?") || rest_.starts_with("(*")) refuse(rest_.substr(0, 4));
    result_ += take_bytes(1);
  }

  void close_group() {
    result_ += ')';
    if (groups_.empty()) return;  // PCRE2 will say so.
    atom_ = groups_.back().start;
    ignores_case_ = groups_.back().ignored_case;
    groups_.pop_back();
  }

  /// In Oniguruma x{1,3}+ is (?:x{1,3})+, and x{2}? is (?:x{2})?. PCRE2 would take them as possessive and lazy.
  bool quantifier() {
    std::string text;
    if (rest_.find_first_of("?*+") == 0) {
      text = take_bytes(rest_.substr(1).find_first_of("?+") == 0 ? 2 : 1);
    } else if (rest_.starts_with('{')) {
      const std::size_t end = rest_.find_first_not_of("0123456789,", 1);
      if (end == std::string_view::npos || rest_[end] != '}' || rest_.starts_with("{,}"))
        refuse(rest_.substr(0, 4));
      text = take_bytes(end + 1);
      if (text.starts_with("{,")) text.insert(1, "0");
      if (text.find(',') != std::string::npos && take("?")) text += '?';
    } else {
      return false;
    }
    if (result_.size() == quantified_) result_.insert(atom_, "(?:").append(")");
    quantified_ = (result_ += text).size();
    return true;
  }

  std::string character_class() {
    std::string text = take_bytes(rest_.starts_with("[^") ? 2 : 1);
    if (rest_.starts_with(']')) refuse("[]");
    while (!rest_.empty() && !rest_.starts_with(']')) {
      if (rest_.starts_with('[') || rest_.starts_with("&&")) refuse(rest_.substr(0, 2));
      text += item(true);
    }
    return text + take_bytes(1);
  }

  /// A character or an escape.
  std::string item(bool in_class) {
    if (ignores_case_) require_simple_case(in_class);
    if (!rest_.starts_with('\\')) return take_bytes(std::max<std::size_t>(utf8_length(rest_.front()), 1));
    std::string escape = take_bytes(2);
    const char letter = escape.back();
    if (letter == 's' || letter == 'S') {
      if (in_class) return std::string(letter == 's' ? kSpaces : kAllButSpaces);
      return (letter == 's' ? "[" : "[^") + std::string(kSpaces) + "]";
    }
    if (letter == 'v') return R"(\x0b)";
    if (letter == 'u') return R"(\x{)" + take_bytes(4) + "}";
    if (letter == 'x' && rest_.starts_with('{')) return escape + take_bytes(rest_.find('}') + 1);
    if (letter == 'x' && rest_.find_first_of("01234567") == 0)  // Higher ones would be raw bytes.
      return escape + take_bytes(rest_.substr(1).find_first_of("0123456789abcdefABCDEF") == 0 ? 2 : 1);
    if ((letter == 'p' || letter == 'P') && take("{")) {
      escape += take("^") ? "{^" : "{";
      const std::string name = take_bytes(rest_.find('}') + 1);
      // A category has at most two letters. PCRE2 would also match what only occurs with a script.
      return escape + (name.size() <= 3 && name != "Yi}" ? "" : "sc:") + name;
    }
    const bool is_literal = std::ispunct(static_cast<unsigned char>(letter)) != 0 || letter == ' ';
    if (!is_literal && std::string_view("dDrntfaeAzZ").find(letter) == std::string_view::npos) refuse(escape);
    return escape;
  }

  /// Oniguruma also matches one character with several, as ß with "ss".
  void require_simple_case(bool in_class) const {
    std::string pair(rest_.substr(0, 2));
    for (char& letter : pair) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const bool is_wide = static_cast<unsigned char>(pair.front()) >= 0x80 || pair == R"(\p)" || pair == R"(\u)" ||
                         pair == R"(\x)" ||
                         (in_class && (rest_.starts_with(R"(\S)") || rest_.starts_with(R"(\D)")));
    if (is_wide || (!in_class && (pair == "ss" || pair == "st" || pair == "ff" || pair == "fi" || pair == "fl")))
      refuse("(?i) over " + data::valid_utf8(rest_.substr(0, 2)));
  }

  std::string_view pattern_, rest_;
  std::string result_;
  std::vector<Group> groups_;
  std::size_t atom_ = 0,
              quantified_ = std::string::npos;  // In the result: the last atom, and the last quantifier's end
  bool ignores_case_ = false;
};

}  // namespace gradus::detail
