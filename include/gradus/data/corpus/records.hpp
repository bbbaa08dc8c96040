#pragma once

// Reads the records of JSON and CSV, and their fields.

#include <string>
#include <vector>

#include "gradus/data/corpus/csv_records.hpp"
#include "gradus/data/corpus/text_reader.hpp"

namespace gradus::detail {

/// Python writes NaN, Infinity and halves of surrogate pairs, which are not JSON. Each such value becomes null.
inline std::string without_python_values(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    std::size_t end = std::max<std::size_t>(text.find_first_of("\"{}[],: \t\n"), 1);
    if (text.front() == '"') {
      for (end = 1; end < text.size() && text[end] != '"';) end += text[end] == '\\' ? 2 : 1;
      ++end;
    }
    const std::string_view token = text.substr(0, end);
    const bool is_broken_text =
        token.front() == '"' && token.find("\\u") != std::string_view::npos && !Json::accept(token);
    plain += is_broken_text || token == "NaN" || token == "Infinity" || token == "-Infinity" ? "null" : token;
    text.remove_prefix(token.size());
  }
  return plain;
}

/// As `with_json`, but a field that `interpret` does not need may hold one of Python's values.
inline void with_record(std::string_view text, const io::Path& place, FunctionRef<const Json&> interpret) {
  bool has_parsed = false;
  try {
    with_json(text, place, [&](const Json& record) {
      has_parsed = true;
      interpret(record);
    });
  } catch (const Error&) {
    const std::string plain = has_parsed ? "" : without_python_values(text);
    if (has_parsed || nests_too_deeply(plain) || plain.find('\0') != std::string::npos || !Json::accept(plain))
      throw;
    with_json(plain, place, interpret);
  }
}

/// Gives `consume` each record of a file, and its place for messages. With `columns` the file is CSV, whose header
/// has one of those, and otherwise it is JSON.
inline void for_each_record(const io::Path& file, const std::string& encoding,
                            FunctionRef<const Json&, const io::Path&> consume,
                            const std::vector<std::string>& columns = {}) {
  const auto parse = [&](std::string& text, Index number, const char* unit) {
    const io::Path place = fmt::format("{}, {} {}", file.string(), unit, number);
    with_record(text, place, [&](const Json& record) { consume(record, place); });
  };
  const auto read = [&](auto records) {
    std::string pending;  // The first piece must be long enough to show the file's form.
    data::stream_text(file, encoding, [&](std::string_view piece) {
      if ((pending += piece).size() >= 4096) records.push(std::exchange(pending, {}));
    });
    if (!pending.empty()) records.push(pending);
    records.finish();
  };
  if (columns.empty()) return read(JsonRecords(file, parse));
  read(CsvRecords(file, columns, parse));
}

/// `advice` ends the message if the field is missing.
inline const Json& field_of(const Json& record, std::string_view name, const io::Path& place,
                            std::string_view advice = "the fields are") {
  if (const auto field = record.find(std::string(name)); field != record.end()) return *field;
  std::string names;
  for (const auto& item : record.items()) names += (names.empty() ? "" : ", ") + item.key();
  reject_file(place, "there is no field '{}'; {}: {:.200}", name, advice, names);
}

inline const std::string& text_of(const Json& value, const std::string& name, const io::Path& place) {
  if (!value.is_string()) reject_file(place, "'{}' must be a string; got {}", name, value.type_name());
  return value.get_ref<const std::string&>();
}

}  // namespace gradus::detail
