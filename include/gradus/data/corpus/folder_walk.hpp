#pragma once

// Finds the files below a data folder. It follows links, and skips what Gradus itself wrote there.

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "gradus/data/corpus/manifest.hpp"
#include "gradus/io/staged_files.hpp"

namespace gradus::detail {

inline bool is_hidden(const io::Path& path) { return path.filename().string().starts_with('.'); }

/// Release 0.1 left a file of this name in a folder while it replaced the token files.
inline constexpr const char* kUnfinishedMark = ".unfinished";

inline void require_finished(const io::Path& folder) {
  if (exists(folder / kUnfinishedMark) || (StagedFiles::is_unfinished(folder) && !is_run_folder(folder))) {
    reject_file(folder, "`prepare` did not finish here; run it again with --overwrite");
  }
  require_listed_files(folder);
}

class FolderWalk {
 public:
  explicit FolderWalk(const io::Path& root) {
    require_finished(root);
    if (kComparisonConfig(root / "config.toml"))
      reject_file(root, "the folder holds a comparison, which is no data; name the data's own files");
    // Token files for training or validation make all else irrelevant, such as the text that they came from.
    files = entries_of(root);
    std::erase_if(files, [](const io::Path& file) { return !is_token_file(file) || is_hidden(file); });
    if (std::ranges::any_of(files, [](const io::Path& file) { return split_of(file.filename()) < Split::kTest; }))
      return;
    files.clear();
    for (visit(root, {}); !pending_.empty();) {
      const PendingFolder next = std::move(pending_.back());
      pending_.pop_back();
      visit(next.folder, next.ancestors);
    }
    std::ranges::sort(files);
    std::ranges::sort(outputs);
  }

  std::vector<io::Path> files;    ///< Neither hidden nor empty, by name
  std::vector<io::Path> outputs;  ///< Runs, models and pages
  std::vector<io::Path> repeats;  ///< Links to a folder that was read under another name

 private:
  struct PendingFolder {
    io::Path folder;
    std::vector<io::Path> ancestors;  // The real paths of the folders that lead to it
  };

  static bool is_output(const io::Path& path) {
    if (is_directory(path)) {
      return kComparisonConfig(path / "config.toml") || kModelConfig(path / "config.json") || is_run_folder(path);
    }
    const io::Path extension = path.extension();
    return (extension == ".html" && kPage(path)) || (extension == ".dot" && kGraph(path));
  }

  /// The root itself may be a run, as after --data texts --out texts.
  static bool is_part_of_run(const io::Path& path) {
    const io::Path name = path.filename();
    const bool has_name = name == "config.toml" || name == "metrics.jsonl" || name == "checkpoints";
    return has_name && is_run_folder(path.parent_path());
  }

  void visit(const io::Path& folder, std::vector<io::Path> ancestors) {
    const io::Path real = canonical(folder);
    for (const io::Path& outer : ancestors) {
      if (std::ranges::mismatch(real, outer).in1 == real.end()) {
        reject_file(folder, "this link leads back to {}, so the folders form a loop", real.string());
      }
    }
    if (!seen_.insert(real).second) return repeats.push_back(folder);
    require_finished(folder);
    ancestors.push_back(real);
    const std::vector<io::Path> entries = entries_of(folder);
    const bool is_prepared = kManifest(folder / kManifestFile);
    for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
      if (is_hidden(*entry) || (is_prepared && !is_token_file(*entry))) continue;
      if (!exists(*entry)) reject_file(*entry, "this link leads to nothing; restore its target, or remove it");
      if (is_output(*entry) || is_part_of_run(*entry)) {
        outputs.push_back(*entry);
      } else if (is_directory(*entry)) {
        // Links are visited last, so that a folder is read under its real name.
        pending_.insert(is_symlink(*entry) ? pending_.begin() : pending_.end(), {*entry, ancestors});
      } else if (is_regular_file(*entry) && file_size(*entry) > 0) {
        files.push_back(*entry);
      }
    }
  }

  std::vector<PendingFolder> pending_;
  std::set<io::Path> seen_;
};

}  // namespace gradus::detail
