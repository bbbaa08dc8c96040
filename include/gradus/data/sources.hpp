#pragma once

#include <algorithm>
#include <optional>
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

/// 0 for a pipe.
inline Index stored_size(const io::Path& path) {
  std::error_code problem;
  const std::uintmax_t size = std::filesystem::file_size(path, problem);
  return problem ? 0 : static_cast<Index>(size);
}

/// While a folder holds one of this name, its token files are being replaced.
inline constexpr const char* kUnfinishedMark = ".unfinished";

}  // namespace gradus::detail

namespace gradus::data {

/// The files behind the paths that a user gave: either text, or token files.
struct Sources {
  std::vector<io::Path> texts;  ///< Plain text, JSON Lines or Parquet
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
    const std::string content = detail::content_extension(path);
    bool is_packed = content != detail::lowercase_extension(path) && (content == ".bin" || content == ".parquet");
    for (const char* archive : {".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z"}) is_packed |= content == archive;
    if (is_packed) detail::reject_file(path, "unpack it first; only text and JSON Lines may be in a .gz or .zst");
    (path.extension() == ".bin" ? token_files : texts).push_back(path);
  }

  void add_folder(const io::Path& folder) {
    if (std::filesystem::exists(folder / detail::kUnfinishedMark)) {
      detail::reject_file(folder, "`prepare` did not finish here; run it again with --overwrite");
    }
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
