#pragma once

// Reads JSON records whose fields matter one by one, as those of examples and of multiple choice do.

#include <string>

#include "gradus/data/json_records.hpp"
#include "gradus/data/text_reader.hpp"
#include "gradus/io/json.hpp"

namespace gradus::detail {

/// Gives `consume` each object of a file, and its place for messages. Errors of the JSON library name that too.
inline void for_each_record(const io::Path& file, const std::string& encoding,
                            FunctionRef<const Json&, const io::Path&> consume) {
  const auto parse = [&](std::string& text, Index number, const char* unit) {
    const io::Path place = fmt::format("{}, {} {}", file.string(), unit, number);
    with_json(text, place, [&](const Json& record) { consume(record, place); });
  };
  JsonRecords records(file, parse);
  std::string pending;  // The first piece must be long enough to show the file's form.
  data::stream_text(file, encoding, [&](std::string_view piece) {
    if ((pending += piece).size() >= 4096) records.push(std::exchange(pending, {}));
  });
  if (!pending.empty()) records.push(pending);
  records.finish();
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
