#pragma once

// From the paths that a user gave to the files that train, validate and test.

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "gradus/data/file_names.hpp"
#include "gradus/data/folder_walk.hpp"

namespace gradus::detail {

/// 0 for a pipe.
inline Index stored_size(const io::Path& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  return error ? 0 : static_cast<Index>(size);
}

/// "a.txt", or "a.txt and 2 more"
inline std::string first_and_count(const std::vector<io::Path>& files) {
  return files.front().string() + (files.size() > 1 ? fmt::format(" and {} more", files.size() - 1) : "");
}

}  // namespace gradus::detail

namespace gradus::data {

/// The files behind the paths that a user gave: either text, or token files.
struct Sources {
  std::vector<io::Path> texts;  ///< Plain text, JSON or Parquet
  std::vector<io::Path> token_files;
  std::vector<io::Path> validation_token_files;
  std::optional<io::Path> tokenizer;  ///< The tokenizer.json beside the token files
  std::vector<io::Path> validation_texts{};
  std::vector<io::Path> test_files{};  ///< Of either kind. They are never trained on.
  std::vector<std::string> remarks{};  ///< For the user: what was left out, and what seems to be missing

  /// A file that is named directly is training data. A folder stands for the files below it, sorted by name and
  /// assigned to splits by name; docs/data.md has the rules.
  static Sources find(const std::vector<io::Path>& paths) {
    Sources sources;
    std::vector<io::Path> named;
    for (const io::Path& path : paths) {
      try {
        if (is_directory(path)) {
          sources.add_folder(path);
        } else {
          sources.add_file(named.emplace_back(path), Split::kTrain);
        }
      } catch (const std::filesystem::filesystem_error& error) {
        detail::reject_file(error.path1().empty() ? path : error.path1(), "{}", error.code().message());
      }
    }
    sources.remark_on_held_out_names(named);
    sources.finish();
    return sources;
  }

  bool holds_text() const {
    return !texts.empty() || !validation_texts.empty() || !std::ranges::all_of(test_files, detail::is_token_file);
  }

  const std::vector<io::Path>& training_files() const { return texts.empty() ? token_files : texts; }
  const std::vector<io::Path>& validation_files() const {
    return validation_texts.empty() ? validation_token_files : validation_texts;
  }

  /// What there is to score a model on: the validation files, or else the test files, or else all.
  const std::vector<io::Path>& files_to_score() const {
    if (!validation_files().empty()) return validation_files();
    return test_files.empty() ? training_files() : test_files;
  }

 private:
  using Split = detail::Split;
  using Paths = std::vector<io::Path>;

  void add_file(const io::Path& path, Split split) {
    if (!std::filesystem::exists(path)) detail::reject_file(path, "there is no such file or folder");
    const std::string content = detail::content_extension(path);
    bool is_packed = content != detail::lowercase_extension(path) && (content == ".bin" || content == ".parquet");
    for (const char* archive : {".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z"}) is_packed |= content == archive;
    if (is_packed) detail::reject_file(path, "unpack it first; only text and JSON Lines may be in a .gz or .zst");
    const bool is_text = !detail::is_token_file(path);
    Paths& training = is_text ? texts : token_files;
    Paths& validation = is_text ? validation_texts : validation_token_files;
    if (split == Split::kTrain) training.push_back(path);
    if (split == Split::kValidation) validation.push_back(path);
    if (split == Split::kTest) test_files.push_back(path);
  }

  void leave_out(const Paths& files, const char* what) {
    if (!files.empty()) remarks.push_back(fmt::format("Left out {}: {}", what, detail::first_and_count(files)));
  }

  Paths files_in(const io::Path& folder) {
    detail::require_finished(folder);
    if (detail::kComparisonConfig(folder / "config.toml")) {
      detail::reject_file(folder, "the folder holds a comparison, which is no data; name the data's own files");
    }
    // Token files for training or validation make all else irrelevant, such as the text that they came from.
    Paths files = detail::entries_of(folder);
    std::erase_if(files,
                  [](const io::Path& file) { return !detail::is_token_file(file) || detail::is_hidden(file); });
    const auto has_split = [](const io::Path& file) { return detail::split_of(file.filename()) < Split::kTest; };
    if (std::ranges::any_of(files, has_split)) return files;

    detail::FolderWalk walk(folder);
    leave_out(walk.outputs, "what Gradus wrote");
    leave_out(walk.repeats, "links to folders that are read anyway");
    if (walk.files.empty()) detail::reject_file(folder, "the folder has 0 files with text");
    return std::move(walk.files);
  }

  void add_folder(const io::Path& folder) {
    const Paths files = files_in(folder);
    Paths data, metadata;
    std::array<Paths, 4> by_split;
    const auto in = [&](Split split) -> Paths& { return by_split.at(static_cast<std::size_t>(split)); };
    for (const io::Path& file : files) {
      if (detail::is_metadata(file)) {
        metadata.push_back(file);
      } else {
        data.push_back(file);
        in(detail::split_of(file.lexically_relative(folder))).push_back(file);
      }
    }
    if (!tokenizer && std::ranges::any_of(data, detail::is_token_file) && exists(folder / "tokenizer.json")) {
      tokenizer = folder / "tokenizer.json";
    }

    Paths with_split;
    int splits = 0;
    for (const Split split : {Split::kTrain, Split::kValidation, Split::kTest}) {
      with_split.insert(with_split.end(), in(split).begin(), in(split).end());
      splits += in(split).empty() ? 0 : 1;
    }
    // Words such as "test" are common in the names of plain text files, as in a program's sources. There they mark
    // splits only if every file has one.
    const bool is_prose = std::ranges::all_of(data, detail::is_plain_text);
    const bool has_tokens =
        std::ranges::any_of(with_split, detail::is_token_file) && in(Split::kTest) != with_split;
    const bool has_records = !std::ranges::all_of(with_split, detail::is_plain_text);
    const bool has_splits = has_tokens || (splits > 1 && (has_records || in(Split::kNone).empty()));
    if (has_splits || !is_prose) leave_out(metadata, "what describes the data");
    if (!has_splits) {
      if (splits > 1 && !in(Split::kTrain).empty() && !in(Split::kValidation).empty()) {
        remarks.push_back(fmt::format("All of {} is read, and {} too, since {} belongs to no split",
                                      folder.string(), in(Split::kValidation).front().string(),
                                      in(Split::kNone).front().string()));
      }
      for (const io::Path& file : is_prose ? files : data) add_file(file, Split::kTrain);
      return;
    }
    leave_out(in(Split::kNone), "files that belong to no split");
    for (const Split split : {Split::kTrain, Split::kValidation, Split::kTest}) {
      for (const io::Path& file : in(split)) add_file(file, split);
    }
  }

  /// A pattern such as data/*.bin names the validation files too.
  void remark_on_held_out_names(const Paths& named) {
    const auto first_of = [&](Split split) {
      return std::ranges::find(named, split,
                               [](const io::Path& file) { return detail::split_of(file.filename()); });
    };
    if (first_of(Split::kTrain) == named.end() || first_of(Split::kValidation) == named.end()) return;
    remarks.push_back(fmt::format("{} was named, so it is read like the rest; to hold it out, name its folder",
                                  first_of(Split::kValidation)->string()));
  }

  void finish() {
    Paths all;
    for (const Paths* files : {&texts, &token_files, &validation_texts, &validation_token_files, &test_files}) {
      all.insert(all.end(), files->begin(), files->end());
    }
    for (std::string& remark : detail::missing_shards(all)) remarks.push_back(std::move(remark));
    const auto tokens = std::ranges::find_if(all, detail::is_token_file);
    const auto text = std::ranges::find_if_not(all, detail::is_token_file);
    if (tokens == all.end()) return;
    require(text == all.end(), "read", "text and token files cannot be mixed; got {} and {}",
            text == all.end() ? "" : text->string(), tokens->string());
    if (exists(tokens->parent_path() / "tokenizer.json")) tokenizer = tokens->parent_path() / "tokenizer.json";
  }
};

}  // namespace gradus::data
