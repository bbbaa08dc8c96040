#pragma once

// How the two releases of 0.1 found and read data, so that their runs resume on the same tokens.

#include <algorithm>
#include <vector>

#include "common/cli/migration.hpp"
#include "gradus/data/read_options.hpp"
#include "gradus/data/sources.hpp"

namespace gradus::apps {

/// CSV and .jsonlines were text.
inline std::optional<data::Format> earlier_format(const io::Path& path) {
  const std::string extension = detail::content_extension(path);
  if (detail::is_among(extension, {".jsonl", ".ndjson", ".json"})) return data::Format::kJson;
  return extension == ".parquet" ? data::Format::kParquet : data::Format::kText;
}

struct EarlierSplits {
  std::vector<io::Path> training, validation, test;

  /// No splits for text, no links to folders, and no files left out.
  void add_by_first_rules(const io::Path& folder) {
    const std::size_t before = training.size() + validation.size();
    for (const io::Path& file : detail::entries_of(folder)) {
      if (file.extension() != ".bin" || detail::is_hidden(file)) continue;
      const std::string words = "_" + file.stem().string() + "_";
      if (words.find("_train_") != std::string::npos) {
        training.push_back(file);
      } else if (words.find("_val_") != std::string::npos) {
        validation.push_back(file);
      }
    }
    if (training.size() + validation.size() > before) return;
    std::vector<io::Path> files;
    for (std::filesystem::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
      if (detail::is_hidden(entry->path())) {
        entry.disable_recursion_pending();
      } else if (entry->is_regular_file() && entry->file_size() > 0) {
        files.push_back(entry->path());
      }
    }
    std::ranges::sort(files);
    training.insert(training.end(), files.begin(), files.end());
  }

  /// Splits counted if there were two, and among plain texts only if every file had one. The rest was left out.
  void add_by_second_rules(const io::Path& folder) {
    using detail::Split;
    const auto is_plain = [](const io::Path& file) {
      return !detail::is_token_file(file) && earlier_format(file) == data::Format::kText;
    };
    const std::vector<io::Path> files = detail::FolderWalk(folder).files;
    std::vector<io::Path> data = files, with_split;
    std::erase_if(data, detail::is_metadata);
    std::map<Split, std::vector<io::Path>> by_split;
    for (const io::Path& file : data) {
      const Split split = detail::split_of(file.lexically_relative(folder));
      if (split == Split::kNone) continue;
      by_split[split].push_back(file);
      with_split.push_back(file);
    }
    const bool has_tokens =
        std::ranges::any_of(with_split, detail::is_token_file) && by_split.begin()->first != Split::kTest;
    const bool are_splits_sure = !std::ranges::all_of(with_split, is_plain) || with_split.size() == data.size();
    if (!has_tokens && !(by_split.size() > 1 && are_splits_sure))
      by_split = {{Split::kTrain, std::ranges::all_of(data, is_plain) ? files : data}};
    for (const auto& [split, list] :
         {std::pair{Split::kTrain, &training}, {Split::kValidation, &validation}, {Split::kTest, &test}})
      list->insert(list->end(), by_split[split].begin(), by_split[split].end());
  }
};

inline data::Sources sources_by_earlier_rules(Index rules, const std::vector<io::Path>& paths) {
  EarlierSplits splits;
  std::optional<io::Path> tokenizer;
  for (const io::Path& path : paths) {
    if (!is_directory(path)) {
      splits.training.push_back(path);
    } else if (rules == kFirstRules) {
      splits.add_by_first_rules(path);
    } else {
      splits.add_by_second_rules(path);
      if (!tokenizer && exists(path / "tokenizer.json")) tokenizer = path / "tokenizer.json";
    }
  }
  data::Sources sources = data::Sources::find(splits.training);
  const data::Sources held_out = data::Sources::find(splits.validation);
  sources.validation_texts = held_out.texts;
  sources.validation_token_files = held_out.token_files;
  sources.test_files = splits.test;
  if (!sources.tokenizer && !sources.holds_text())
    sources.tokenizer = held_out.tokenizer ? held_out.tokenizer : tokenizer;
  return sources;
}

}  // namespace gradus::apps
