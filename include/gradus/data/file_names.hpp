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

#include "gradus/data/byte_reader.hpp"

namespace gradus::detail {

enum class TextKind { kPlain, kJsonLines, kParquet };

/// The extension that is left after decompression.
inline std::string content_extension(const io::Path& path) {
  return lowercase_extension(is_gzip(path) || is_zstd(path) ? path.stem() : path);
}

inline TextKind text_kind(const io::Path& path) {
  const std::string extension = content_extension(path);
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return TextKind::kJsonLines;
  return extension == ".parquet" ? TextKind::kParquet : TextKind::kPlain;
}

inline bool is_token_file(const io::Path& path) { return lowercase_extension(path) == ".bin"; }
inline bool is_plain_text(const io::Path& path) {
  return !is_token_file(path) && text_kind(path) == TextKind::kPlain;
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
  const auto is_any = [](const auto& name, std::initializer_list<const char*> names) {
    return std::ranges::any_of(names, [&](const char* known) { return name == known; });
  };
  return (words.size() == 1 && is_any(words[0], {"readme", "license", "licence"})) ||
         is_any(path.filename(),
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

/// A warning for each series of numbered files that has gaps. A series needs leading zeros, a total or a split's
/// name, so that years are not taken for shard numbers.
inline std::vector<std::string> missing_shards(const std::vector<io::Path>& files) {
  std::map<std::string, std::map<Index, ShardName>> all_series;
  for (const io::Path& file : files) {
    if (const auto shard = ShardName::of(file)) all_series[shard->prefix].emplace(shard->number, *shard);
  }
  std::vector<std::string> remarks;
  for (const auto& [prefix, shards] : all_series) {
    const ShardName& first = shards.begin()->second;
    const bool is_split = split_among(words_of(io::Path(prefix).filename())) != Split::kNone;
    if (!first.is_padded() && first.total == 0 && !is_split) continue;
    const Index span = shards.rbegin()->first - first.number + 1, count = std::ssize(shards);
    Index gap = first.number;
    while (gap - first.number < count && shards.contains(gap)) ++gap;
    if (count < span) {
      remarks.push_back(fmt::format("The shard {}{:0{}} is missing{}", prefix, gap, first.digits,
                                    span - count > 1 ? fmt::format(", and so are {} more", span - count - 1) : ""));
    } else if (count < first.total) {
      remarks.push_back(fmt::format("Only {} of the {} shards {}* are there", count, first.total, prefix));
    }
  }
  return remarks;
}

}  // namespace gradus::detail
