#pragma once

// Replaces several files of a folder atomically. The old files stay until all the new ones are complete.

#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

#include "gradus/io/ownership.hpp"

namespace gradus::detail {

/// The new files are written to a hidden folder, which is renamed once they are complete. From then on, `finish`
/// can resume the replacement after a crash. The caller must hold a lock on the folder.
class StagedFiles {
 public:
  explicit StagedFiles(io::Path folder) : folder_(std::move(folder)) {
    std::filesystem::remove_all(path());
    create_folder(path());
  }
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  ~StagedFiles() {
    std::error_code ignored;
    std::filesystem::remove_all(path(), ignored);
  }

  /// Where to write the new files. They may lie in subfolders.
  io::Path path() const { return folder_ / ".gradus-partial"; }

  /// `old_files` are those in the folder that are proven to be ours. Each is replaced or removed.
  void commit(const std::vector<io::Path>& old_files) const {
    const auto is_old = [&](const io::Path& file) { return std::ranges::count(old_files, file) > 0; };
    for (const io::Path& name : names_in(path())) require_replaceable(folder_ / name, is_old);
    std::string obsolete;
    for (const io::Path& file : old_files) {
      const io::Path name = file.lexically_relative(folder_);
      if (!exists(path() / name)) obsolete += name.string() + "\n";
    }
    io::write_file(path() / kObsoleteList, obsolete);
    move_into_place(path(), folder_ / kCompleteFolder);
    finish(folder_);
  }

  /// Whether a replacement was interrupted, so that old and new files are mixed.
  static bool is_unfinished(const io::Path& folder) { return exists(folder / kCompleteFolder); }

  static void finish(const io::Path& folder) {
    if (!is_unfinished(folder)) return;
    const io::Path complete = folder / kCompleteFolder;
    if (exists(complete / kObsoleteList)) {
      std::istringstream names{std::string(MappedFile(complete / kObsoleteList).bytes())};
      for (std::string name; std::getline(names, name);) std::filesystem::remove(folder / name);
      std::filesystem::remove(complete / kObsoleteList);
    }
    for (const io::Path& name : names_in(complete)) {
      if (!exists(complete / name)) continue;  // It went with its subfolder.
      io::Path outermost = name;               // A new subfolder appears whole.
      while (!exists(folder / outermost.parent_path())) outermost = outermost.parent_path();
      (outermost == name ? move_file : move_into_place)(complete / outermost, folder / outermost);
    }
    std::filesystem::remove_all(complete);
  }

 private:
  static constexpr const char *kCompleteFolder = ".gradus-whole", *kObsoleteList = ".obsolete";

  static std::vector<io::Path> names_in(const io::Path& folder) {
    std::vector<io::Path> names;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (entry.is_regular_file()) names.push_back(entry.path().lexically_relative(folder));
    }
    std::ranges::sort(names);
    return names;
  }

  /// A subfolder may be a link to another disk, which a rename cannot reach.
  static void move_file(const io::Path& from, const io::Path& to) {
    struct stat source {
    }, target{};
    const bool is_same_disk = stat(from.c_str(), &source) == 0 && stat(to.parent_path().c_str(), &target) == 0 &&
                              source.st_dev == target.st_dev;
    if (is_same_disk) return move_into_place(from, to);
    io::write_file(to, MappedFile(from).bytes());
    std::filesystem::remove(from);
  }

  io::Path folder_;
};

/// Throws if a kill interrupted the replacement of this model or adapter, or of the run around it.
inline void require_whole_model(const io::Path& folder) {
  std::error_code missing;
  const io::Path named = (absolute(folder.empty() ? "." : folder) / "").lexically_normal().parent_path();
  for (const io::Path& place : {named, canonical(named, missing)}) {
    const bool is_in_run = place.filename() == "model" || place.filename() == "adapter";
    if (!place.empty() &&
        (StagedFiles::is_unfinished(place) || (is_in_run && StagedFiles::is_unfinished(place.parent_path()))))
      reject_file(folder,
                  "its replacement did not finish, so old and new files are mixed; finish it with train_gpt "
                  "--resume, or save the model again");
  }
}

}  // namespace gradus::detail
