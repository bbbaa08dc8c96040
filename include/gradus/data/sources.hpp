#pragma once

// From the paths that a user gave to the files that train, validate and test.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "gradus/data/corpus/folder_walk.hpp"
#include "gradus/data/corpus/splits.hpp"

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

struct FindOptions {
  std::vector<io::Path> held_out{};  ///< Files that validate, and that the paths may lead to as well
  bool splits = true;                ///< Whether a name such as test.jsonl holds a file out
  /// Then names count among the paths themselves too, and `keep_apart` is called. Otherwise a named file is read.
  bool is_for_training = false;
};

/// The files behind the paths that a user gave: either text, or token files.
struct Sources {
  std::vector<io::Path> texts;  ///< Plain text, JSON or Parquet
  std::vector<io::Path> token_files;
  std::vector<io::Path> validation_token_files;
  std::optional<io::Path> tokenizer;  ///< The tokenizer.json beside the token files
  std::vector<io::Path> validation_texts{};
  std::vector<io::Path> test_files{};  ///< Of either kind. They are never trained on.
  std::vector<std::string> remarks{};  ///< For the user: what was left out

  /// A folder stands for the files below it, sorted by name and assigned to splits by name; docs/data.md has the
  /// rule.
  static Sources find(const std::vector<io::Path>& paths, const FindOptions& options = {}) {
    Sources sources;
    const auto splits = options.splits && options.is_for_training ? detail::splits_of_named(paths)
                                                                  : std::vector(paths.size(), Split::kTrain);
    for (std::size_t i = 0; i < paths.size(); ++i) {
      try {
        if (is_directory(paths[i])) {
          sources.add_folder(paths[i], splits[i], options);
        } else {
          sources.add_file(paths[i], splits[i]);
        }
      } catch (const std::filesystem::filesystem_error& error) {
        detail::reject_file(error.path1().empty() ? paths[i] : error.path1(), "{}", error.code().message());
      }
    }
    sources.finish();
    if (options.is_for_training) sources.keep_apart(options.held_out);
    return sources;
  }

  /// Leaves out the training files that are held out under another name, and repeats, which would put the validated
  /// end of the data into training. A copy of a held-out file stays only if nothing else is there to train on.
  void keep_apart(std::vector<io::Path> held_out) {
    Paths& training = texts.empty() ? token_files : texts;
    held_out.insert(held_out.end(), validation_files().begin(), validation_files().end());
    held_out.insert(held_out.end(), test_files.begin(), test_files.end());
    std::multimap<Index, io::Path> by_size;
    for (const io::Path& file : held_out) by_size.emplace(detail::stored_size(file), file);
    const auto matches = [&](const io::Path& file, auto compare) {
      const auto [first, last] = by_size.equal_range(detail::stored_size(file));
      return std::any_of(first, last, [&](const auto& other) { return compare(file, other.second); });
    };
    const auto remove_if = [&](const char* what, auto is_unwanted) {
      Paths kept, unwanted;
      for (const io::Path& file : training) (is_unwanted(file) ? unwanted : kept).push_back(file);
      leave_out(unwanted, what);
      training = kept;
    };
    const io::Path first = training.empty() ? io::Path() : training.front();
    remove_if("of training what is held out",
              [&](const io::Path& file) { return matches(file, detail::is_same_file); });
    if (training.empty() && !first.empty())
      detail::reject_file(first,
                          "it is held out, and there is nothing else to train on. To fit and score the same text, "
                          "validate on a copy");
    const auto is_copy = [&](const io::Path& file) { return matches(file, detail::is_copy_of); };
    if (!std::ranges::all_of(training, is_copy)) remove_if("of training the copies of what is held out", is_copy);
    std::set<io::Path> seen;
    remove_if("what was named twice",
              [&](const io::Path& file) { return is_regular_file(file) && !seen.insert(canonical(file)).second; });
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
    detail::FolderWalk walk(folder);
    leave_out(walk.outputs, "what Gradus wrote");
    leave_out(walk.repeats, "links to folders that are read anyway");
    if (walk.files.empty()) detail::reject_file(folder, "the folder has 0 files with text");
    return std::move(walk.files);
  }

  /// `split` is that of the folder's own name.
  void add_folder(const io::Path& folder, Split split, const FindOptions& options) {
    const Paths files = files_in(folder);
    if (const auto problem = options.splits ? detail::missing_shard(files) : std::nullopt)
      detail::reject_file(folder, "{}. Restore the rest, or name the files to read", *problem);
    if (!tokenizer && std::ranges::any_of(files, detail::is_token_file) && exists(folder / "tokenizer.json"))
      tokenizer = folder / "tokenizer.json";

    Paths data, metadata, validating;
    for (const io::Path& file : files) {
      const bool validates = std::ranges::any_of(
          options.held_out, [&](const io::Path& other) { return detail::is_same_file(file, other); });
      (validates ? validating : (detail::is_metadata(file) ? metadata : data)).push_back(file);
    }
    leave_out(validating, "of training what is held out");
    const auto splits = options.splits && split == Split::kTrain ? detail::splits_in_folder(folder, data)
                                                                 : std::vector(data.size(), split);
    if (split == Split::kTrain && std::ranges::all_of(data, detail::is_plain_text) &&
        std::ranges::none_of(splits, detail::is_held_out)) {
      for (const io::Path& file : files) {  // Among prose or code, a README is one more text.
        if (std::ranges::count(validating, file) == 0) add_file(file, split);
      }
      return;
    }
    for (std::size_t i = 0; i < data.size(); ++i) {
      if (splits[i] == Split::kNone) {
        metadata.push_back(data[i]);
      } else {
        add_file(data[i], splits[i]);
      }
    }
    leave_out(metadata, "what describes the data");
  }

  void finish() {
    Paths all;
    for (const Paths* files : {&texts, &token_files, &validation_texts, &validation_token_files, &test_files}) {
      all.insert(all.end(), files->begin(), files->end());
    }
    const auto tokens = std::ranges::find_if(all, detail::is_token_file);
    const auto text = std::ranges::find_if_not(all, detail::is_token_file);
    if (tokens == all.end()) return;
    require(text == all.end(), "read", "text and token files cannot be mixed; got {} and {}",
            text == all.end() ? "" : text->string(), tokens->string());
    if (exists(tokens->parent_path() / "tokenizer.json")) tokenizer = tokens->parent_path() / "tokenizer.json";
  }
};

}  // namespace gradus::data
