#pragma once

// Finds data files by the rules of release 0.1, so that its runs resume on the same tokens. It had no splits for
// text, followed no links to folders and excluded no files.

#include <algorithm>
#include <vector>

#include "gradus/data/sources.hpp"

namespace gradus::apps {

inline data::Sources sources_of_first_release(const std::vector<io::Path>& paths) {
  std::vector<io::Path> training, validation;
  for (const io::Path& path : paths) {
    const std::size_t before = training.size() + validation.size();
    for (const io::Path& file : detail::entries_of(path)) {
      if (file.extension() != ".bin" || detail::is_hidden(file)) continue;
      const std::string words = "_" + file.stem().string() + "_";
      const bool trains = words.find("_train_") != std::string::npos;
      if (trains) {
        training.push_back(file);
      } else if (words.find("_val_") != std::string::npos) {
        validation.push_back(file);
      }
    }
    if (!is_directory(path)) training.push_back(path);
    if (training.size() + validation.size() > before) continue;

    std::vector<io::Path> files;
    for (std::filesystem::recursive_directory_iterator entry(path), end; entry != end; ++entry) {
      if (detail::is_hidden(entry->path())) {
        entry.disable_recursion_pending();
      } else if (entry->is_regular_file() && entry->file_size() > 0) {
        files.push_back(entry->path());
      }
    }
    std::ranges::sort(files);
    training.insert(training.end(), files.begin(), files.end());
  }
  data::Sources sources = data::Sources::find(training);
  sources.validation_token_files = validation;
  return sources;
}

}  // namespace gradus::apps
