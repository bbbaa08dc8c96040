#pragma once

// Decides which files are held out, by their names, and keeps a held-out file out of training under any other name.

#include <algorithm>
#include <vector>

#include "gradus/data/corpus/file_names.hpp"

namespace gradus::detail {

inline bool is_held_out(Split split) { return split == Split::kValidation || split == Split::kTest; }

/// The split of each of a folder's files. kNone is left out. Throws where it would have to guess.
inline std::vector<Split> splits_in_folder(const io::Path& folder, const std::vector<io::Path>& files) {
  std::vector<Split> splits;
  splits.reserve(files.size());
  for (const io::Path& file : files) splits.push_back(split_of(file.lexically_relative(folder)));
  if (std::ranges::count(splits, Split::kNone) == 0) return splits;

  const io::Path *training = nullptr, *held_out = nullptr, *unnamed = nullptr, *by_chance = nullptr;
  for (std::size_t i = files.size(); i-- > 0;) {
    const io::Path& file = files[i];
    if (is_source_code(file)) {
      splits[i] = Split::kNone;
    } else if (is_held_out(splits[i])) {
      held_out = &file;
      if (is_plain_text(file) && !is_just_split(file.lexically_relative(folder))) by_chance = &file;
    } else {
      (splits[i] == Split::kTrain ? training : unnamed) = &file;
    }
  }
  if (held_out != nullptr && training != nullptr) {
    if (unnamed == nullptr) return splits;  // The rest are the data set's scripts.
    reject_file(folder,
                "{0} belongs to no split, so it may be more training data, or hold the text of {1}. Name the "
                "files, as in --data {2} {0} --val {1}",
                unnamed->string(), held_out->string(), training->string());
  }
  if (by_chance != nullptr) {
    reject_file(folder,
                "the name of {0} may or may not mean that it is held out. Hold it out with --val '{0}', or train "
                "on every file with --splits=false",
                by_chance->string());
  }
  std::ranges::replace(splits, Split::kNone, Split::kTrain);
  return splits;
}

/// The split of each of the paths that a user named, since a pattern such as data/* names the held-out ones too.
inline std::vector<Split> splits_of_named(const std::vector<io::Path>& paths) {
  const auto whole = [](const io::Path& path) { return path.has_filename() ? path : path.parent_path(); };
  const bool share_folder = std::ranges::all_of(
      paths, [&](const io::Path& path) { return whole(path).parent_path() == whole(paths.front()).parent_path(); });
  const auto name_of = [&](const io::Path& path) {
    return (share_folder ? io::Path() : whole(path).parent_path().filename()) / whole(path).filename();
  };
  const bool names_training = std::ranges::any_of(paths, [&](const io::Path& path) {
    return split_of(name_of(path)) == Split::kTrain && !is_source_code(path);
  });
  std::vector<Split> splits;
  for (const io::Path& path : paths) {
    const io::Path name = names_training ? name_of(path) : name_of(path).filename();
    const bool is_sure = !is_source_code(path) && (names_training || !is_plain_text(path) || is_just_split(name));
    splits.push_back(is_sure && is_held_out(split_of(name)) ? split_of(name) : Split::kTrain);
  }
  if (std::ranges::all_of(splits, is_held_out)) std::ranges::fill(splits, Split::kTrain);
  return splits;
}

inline bool is_same_file(const io::Path& first, const io::Path& second) {
  std::error_code missing;
  return first == second || equivalent(first, second, missing);
}

inline bool is_copy_of(const io::Path& first, const io::Path& second) {
  return is_regular_file(first) && is_regular_file(second) && file_size(first) == file_size(second) &&
         MappedFile(first).bytes() == MappedFile(second).bytes();
}

}  // namespace gradus::detail
