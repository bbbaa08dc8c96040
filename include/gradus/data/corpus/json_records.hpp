#pragma once

// Cuts JSON text into its records as it arrives, so that a file never has to fit in memory.

#include <string>
#include <string_view>

#include "gradus/core/function_ref.hpp"
#include "gradus/io/file.hpp"

namespace gradus::detail {

inline constexpr std::size_t kMaxUncutBytes = 32'000'000;
inline constexpr const char* kJsonSpace = " \t\n";

/// The records are the lines of JSON Lines, the items of one array, or objects that each span several lines.
class JsonRecords {
 public:
  /// Takes a record's text, its number, and what the number counts.
  using Emit = FunctionRef<std::string&, Index, const char*>;

  JsonRecords(const io::Path& file, Emit emit) : file_(file), emit_(emit) {}

  /// Whether text starts as one of those forms does.
  static bool starts_like_json(std::string_view text) {
    const auto next = [&] {
      text.remove_prefix(std::min(text.find_first_not_of(kJsonSpace), text.size()));
      return text.empty() ? '\0' : std::exchange(text, text.substr(1)).front();
    };
    char first = next();
    if (first == '[') first = next();
    return first == '{' && next() == '"';
  }

  /// The first piece must reach past the first line that is not blank, or be long.
  void push(std::string_view piece) {
    if (form_ == Form::kUnknown) choose_form(piece);
    if (form_ == Form::kLines) return push_lines(piece);
    for (const char letter : piece) push_nested(letter);
    require_short();
  }

  void finish() {
    if (form_ == Form::kLines) return end_line();
    if (depth_ > 0) reject_file(file_, "the file is truncated: it ends inside item {}", number_);
    if (!is_blank()) end_record("item");
  }

 private:
  enum class Form { kUnknown, kLines, kArray, kObjects };

  void choose_form(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(kJsonSpace), text.size()));
    form_ = Form::kLines;
    if (text.starts_with('[')) form_ = Form::kArray;
    if (text.starts_with('{') && text.find_first_not_of(" \t", 1) == text.find('\n')) form_ = Form::kObjects;
  }

  bool is_blank() const { return record_.find_first_not_of(kJsonSpace) == std::string::npos; }

  void require_short() const {
    if (record_.size() <= kMaxUncutBytes) return;
    reject_file(file_, "{} {} is longer than the limit of 32 MB", form_ == Form::kLines ? "line" : "item", number_);
  }

  void end_record(const char* unit) {
    emit_(record_, number_++, unit);
    record_.clear();
  }

  void end_line() {
    if (!is_blank()) return end_record("line");
    record_.clear();
    ++number_;
  }

  void push_lines(std::string_view piece) {
    for (std::size_t end = 0; end != std::string_view::npos; piece.remove_prefix(end + 1)) {
      end = piece.find('\n');
      record_ += piece.substr(0, end);
      require_short();
      if (end != std::string_view::npos) end_line();
    }
  }

  /// It only finds where records end. The JSON library then checks each.
  void push_nested(char letter) {
    const bool is_syntax = !in_string_;
    if (letter == '"' && !is_escaped_) in_string_ = !in_string_;
    is_escaped_ = in_string_ && letter == '\\' && !is_escaped_;
    const bool opens = is_syntax && (letter == '[' || letter == '{');
    const bool closes = is_syntax && (letter == ']' || letter == '}');
    if (form_ == Form::kArray && depth_ == 0) {
      if (std::string_view(kJsonSpace).find(letter) != std::string_view::npos) return;
      if (std::exchange(has_opened_, true)) reject_file(file_, "there is more text after the end of the array");
      ++depth_;
    } else if (form_ == Form::kArray && depth_ == 1 && (closes || (is_syntax && letter == ','))) {
      if (closes) --depth_;
      if (!closes || number_ > 1 || !is_blank()) end_record("item");
    } else {
      record_ += letter;
      depth_ += (opens ? 1 : 0) - (closes ? 1 : 0);
      if (form_ == Form::kObjects && closes && depth_ == 0) end_record("item");
    }
  }

  const io::Path& file_;
  Emit emit_;
  Form form_ = Form::kUnknown;
  std::string record_;
  Index number_ = 1, depth_ = 0;
  bool in_string_ = false, is_escaped_ = false, has_opened_ = false;
};

}  // namespace gradus::detail
