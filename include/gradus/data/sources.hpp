#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "gradus/io/file.hpp"

namespace gradus::data {

/// The files behind the paths that a user gave: either text, or token files.
struct Sources {
  std::vector<io::Path> texts;
  std::vector<io::Path> token_files;
  std::vector<io::Path> validation_token_files;
  std::optional<io::Path> tokenizer;  ///< The tokenizer.json beside the token files

  /// A folder with .bin files that have the word train or val in their names stands for those. Any other stands for
  /// every file below it that is neither hidden nor empty, in the order of their names.
  static Sources find(const std::vector<io::Path>& paths) {
    Sources sources;
    for (const io::Path& path : paths) {
      try {
        std::filesystem::is_directory(path) ? sources.add_folder(path) : sources.add_file(path);
      } catch (const std::filesystem::filesystem_error& error) {
        detail::reject_file(error.path1().empty() ? path : error.path1(), "{}", error.code().message());
      }
    }
    const auto& tokens = sources.token_files.empty() ? sources.validation_token_files : sources.token_files;
    if (!tokens.empty() && !sources.texts.empty()) {
      fail("read", "text and token files cannot be mixed; got {} and {}", sources.texts.front().string(),
           tokens.front().string());
    }
    if (!tokens.empty() && std::filesystem::exists(tokens.front().parent_path() / "tokenizer.json")) {
      sources.tokenizer = tokens.front().parent_path() / "tokenizer.json";
    }
    return sources;
  }

 private:
  static bool is_hidden(const io::Path& path) { return path.filename().string().starts_with('.'); }

  void add_file(const io::Path& path) {
    if (!std::filesystem::exists(path)) detail::reject_file(path, "there is no such file or folder");
    for (const char* extension : {".jsonl", ".gz", ".zst", ".parquet"}) {
      if (path.extension() == extension)
        detail::reject_file(path, "{} files are not supported; give plain text", extension);
    }
    (path.extension() == ".bin" ? token_files : texts).push_back(path);
  }

  void add_folder(const io::Path& folder) {
    if (add_token_files_in(folder)) return;
    std::vector<io::Path> files;
    for (std::filesystem::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
      if (is_hidden(entry->path())) {
        entry.disable_recursion_pending();
      } else if (entry->is_regular_file() && entry->file_size() > 0) {
        files.push_back(entry->path());
      }
    }
    if (files.empty()) detail::reject_file(folder, "the folder has 0 files with text");
    std::sort(files.begin(), files.end());
    for (const io::Path& file : files) add_file(file);
  }

  bool add_token_files_in(const io::Path& folder) {
    std::vector<io::Path> files(std::filesystem::directory_iterator(folder), std::filesystem::directory_iterator{});
    std::sort(files.begin(), files.end());
    bool found = false;
    for (const io::Path& file : files) {
      if (file.extension() != ".bin" || is_hidden(file)) continue;
      const std::string words = "_" + file.stem().string() + "_";
      const bool is_train = words.find("_train_") != std::string::npos;
      if (!is_train && words.find("_val_") == std::string::npos) continue;
      (is_train ? token_files : validation_token_files).push_back(file);
      found = true;
    }
    return found;
  }
};

}  // namespace gradus::data
