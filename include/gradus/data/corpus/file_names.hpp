#pragma once

// What a data file's name says: its format, its split and its number among the shards.

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "gradus/data/corpus/byte_reader.hpp"

namespace gradus::data {
enum class Format { kText, kJson, kCsv, kParquet };  ///< kCsv has any delimiter, so it is TSV too.
}

namespace gradus::detail {

/// The extension that is left after decompression.
inline std::string content_extension(const io::Path& path) {
  return lowercase_extension(is_gzip(path) || is_zstd(path) ? path.stem() : path);
}

inline bool is_among(const std::string& name, std::initializer_list<const char*> names) {
  return std::ranges::any_of(names, [&](const char* known) { return name == known; });
}

/// Nothing if the name has no extension, as a pipe's has none.
inline std::optional<data::Format> format_by_name(const io::Path& path) {
  const std::string extension = content_extension(path);
  if (extension.empty()) return std::nullopt;
  if (is_among(extension, {".jsonl", ".jsonlines", ".ndjson", ".ldjson", ".json"})) return data::Format::kJson;
  if (is_among(extension, {".csv", ".tsv"})) return data::Format::kCsv;
  return extension == ".parquet" ? data::Format::kParquet : data::Format::kText;
}

inline bool is_token_file(const io::Path& path) { return lowercase_extension(path) == ".bin"; }
inline bool is_plain_text(const io::Path& path) {
  return !is_token_file(path) && format_by_name(path).value_or(data::Format::kText) == data::Format::kText;
}

/// Plain text under an extension that data sets do not use.
inline bool is_source_code(const io::Path& path) {
  const std::string extension = content_extension(path);
  return is_plain_text(path) && extension.find_first_not_of(".0123456789") != std::string::npos &&
         !is_among(extension,
                   {".txt", ".text", ".md", ".raw", ".tokens", ".train", ".valid", ".val", ".dev", ".test"});
}

/// The runs of ASCII letters in a name, in lower case.
inline std::vector<std::string> words_of(const io::Path& name) {
  std::vector<std::string> words(1);
  for (const unsigned char letter : name.string()) {
    if (std::isalpha(letter) != 0) {
      words.back() += static_cast<char>(std::tolower(letter));
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

/// A file that describes a data set, and is no part of it.
inline bool is_metadata(const io::Path& path) {
  const std::vector<std::string> words = words_of(path.stem());
  return (words.size() == 1 && is_among(words[0], {"readme", "license", "licence"})) ||
         is_among(path.filename(),
                  {"dataset_info.json", "dataset_infos.json", "tokenizer.json", "tokenizer_config.json"});
}

enum class Split { kTrain, kValidation, kTest, kNone };

/// The words are those of Hugging Face's `datasets`.
inline Split split_among(const std::vector<std::string>& words) {
  static const std::map<std::string, Split> kSplits{
      {"train", Split::kTrain},      {"training", Split::kTrain}, {"validation", Split::kValidation},
      {"valid", Split::kValidation}, {"val", Split::kValidation}, {"dev", Split::kValidation},
      {"test", Split::kTest},        {"testing", Split::kTest},   {"eval", Split::kTest},
      {"evaluation", Split::kTest}};
  Split split = Split::kNone;
  for (const std::string& word : words) {
    if (kSplits.contains(word)) split = std::min(split, kSplits.at(word));
  }
  return split;
}

/// `name` starts below the data set's folder. A subfolder called just train, say, decides for all that it holds.
/// Otherwise a word in the file's name does, or else one in a subfolder's.
inline Split split_of(const io::Path& name) {
  for (const io::Path& folder : name.parent_path()) {
    const std::vector<std::string> words = words_of(folder);
    if (words.size() == 1 && split_among(words) != Split::kNone) return split_among(words);
  }
  const Split own = split_among(words_of(name.filename()));
  return own != Split::kNone ? own : split_among(words_of(name.parent_path()));
}

/// Whether a split's word is all of the file's name or of a subfolder's, so that it cannot be chance.
inline bool is_just_split(const io::Path& name) {
  const io::Path stem = (is_gzip(name) || is_zstd(name) ? name.stem() : name).stem();
  return std::ranges::any_of(name.parent_path() / stem, [](const io::Path& part) {
    return words_of(part).size() == 1 && split_among(words_of(part)) != Split::kNone;
  });
}

/// A name such as train-00002-of-00004.parquet or web_000017.bin.
struct ShardName {
  std::string prefix;  // With the folder
  std::size_t digits;
  Index number, total;  // The total is 0 if the name does not say it.

  static std::optional<ShardName> of(const io::Path& path) {
    constexpr const char* kDigits = "0123456789";
    const std::string name = path.filename().string();
    const std::size_t of = name.find("-of-");
    const std::size_t end = name.find_last_of(kDigits, of) + 1;
    if (end == 0) return std::nullopt;
    const std::size_t start = name.find_last_not_of(kDigits, end - 1) + 1;
    ShardName shard{(path.parent_path() / name.substr(0, start)).string(), end - start, 0, 0};
    if (std::from_chars(name.data() + start, name.data() + end, shard.number).ec != std::errc{})
      return std::nullopt;
    if (of == end) std::from_chars(name.data() + of + 4, name.data() + name.size(), shard.total);
    return shard;
  }

  bool is_padded() const { return digits > std::to_string(number).size(); }
};

/// The first gap in a series of numbered files, in words. Dates and chapters are no shards: a series has a total,
/// or a split's name and numbers that are padded or start at 0 or 1.
inline std::optional<std::string> missing_shard(const std::vector<io::Path>& files) {
  std::map<std::string, std::map<Index, ShardName>> all_series;
  for (const io::Path& file : files) {
    if (const auto shard = ShardName::of(file)) all_series[shard->prefix].emplace(shard->number, *shard);
  }
  for (const auto& [prefix, shards] : all_series) {
    const ShardName& first = shards.begin()->second;
    const io::Path start = prefix;
    const bool is_split = split_among(words_of(start.filename())) != Split::kNone;
    if (first.total == 0 && !(is_split && (first.is_padded() || first.number <= 1))) continue;
    const bool is_prepared = is_among(start.filename(), {"train_", "val_"}) && first.digits == 6 &&
                             exists(start.parent_path() / "tokenizer.json");
    Index gap = is_prepared ? 0 : first.number;
    while (shards.contains(gap)) ++gap;
    if (gap < shards.rbegin()->first)
      return fmt::format("the shard {}{:0{}} is missing", prefix, gap, first.digits);
    if (std::ssize(shards) < first.total)
      return fmt::format("only {} of the {} shards {}* are there", shards.size(), first.total, prefix);
  }
  return std::nullopt;
}

}  // namespace gradus::detail
