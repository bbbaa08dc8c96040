#pragma once

// The layout of a run's folder, its lock, and the rotation of its checkpoints.

#include <sys/file.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "gradus/io/own_files.hpp"
#include "gradus/io/staged_files.hpp"
#include "gradus/train/checkpoint.hpp"

namespace gradus::train {

/// The files of one training run. Any other file in its folders is the user's, and is neither read nor deleted.
class RunFolder {
 public:
  explicit RunFolder(io::Path path) : path_(std::move(path)) {}

  const io::Path& path() const { return path_; }
  io::Path config() const { return path_ / "config.toml"; }
  io::Path metrics() const { return path_ / "metrics.jsonl"; }
  io::Path model() const { return path_ / "model"; }
  io::Path adapter() const { return path_ / "adapter"; }
  io::Path tensorboard() const { return path_ / "tensorboard"; }
  io::Path best_weights() const { return path_ / detail::kBestWeights; }
  io::Path checkpoint(Index step) const { return checkpoints() / fmt::format("step_{:09}.safetensors", step); }

  /// Whether there is a run, or anything else under the names that a run takes.
  bool holds_run() const { return first_part().has_value(); }

  /// Throws if those names belong to another program, or if writing a run would replace a file of the user's.
  void require_no_foreign_files() const {
    if (detail::StagedFiles::is_unfinished(path_) || detail::StagedFiles::is_unfinished(model()))
      return;  // It was checked when that began.
    if (const auto part = first_part(); part && !detail::is_run_folder(path_)) {
      fail("run", "{} is not part of a run of train_gpt; move it, or choose another --out", part->string());
    }
    detail::require_replaceable(metrics(), detail::kMetrics);
    detail::require_replaceable(model() / "config.json", detail::is_model_file);
    detail::require_replaceable(model() / "model.safetensors", detail::is_model_file);
  }

  /// Creates the folder, and keeps other processes out of it until this one ends, however it ends.
  void lock() {
    if (lock_) return;
    detail::create_folder(path_);
    auto file = detail::File::for_writing(path_ / ".lock", 0);
    // Other failures mean a file system without locks, as on some clusters.
    const bool is_taken = flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    require(!is_taken, "run", "another process is training in {}; stop it, or choose another --out",
            path_.string());
    lock_.emplace(std::move(file));
    detail::StagedFiles::finish(path_);
    detail::StagedFiles::finish(model());
  }

  /// Passes over damaged ones, and tells `on_damage` why. If all are damaged, that is an error.
  std::optional<Checkpoint> newest_checkpoint(detail::FunctionRef<const Error&> on_damage) const {
    const auto files = checkpoint_files();
    for (auto file = files.rbegin(); file != files.rend(); ++file) {
      try {
        return Checkpoint(*file);
      } catch (const UnknownFormat&) {
        throw;
      } catch (const Error& error) {
        if (file + 1 == files.rend()) throw;
        on_damage(error);
      }
    }
    return std::nullopt;
  }

  /// Keeps the new checkpoint and the one of `previous_step`, and only then deletes the rest.
  void save(Index step, Index previous_step, detail::FunctionRef<const io::Path&> write) const {
    detail::create_folder(checkpoints());
    detail::set_aside_unless_checkpoint(checkpoint(step));
    write(checkpoint(step));
    for (const io::Path& file : detail::entries_of(checkpoints())) {
      if (file != checkpoint(step) && file != checkpoint(previous_step)) {
        detail::remove_if_own(file, [](const io::Path& old) { return detail::is_checkpoint(old) || is_torn(old); });
      }
    }
  }

  /// Renames the user's files that have a checkpoint's name, so that a resumed run does not try them.
  void set_aside_foreign_checkpoints() const {
    for (const io::Path& file : checkpoint_files()) detail::set_aside_unless_checkpoint(file);
  }

 private:
  io::Path checkpoints() const { return path_ / "checkpoints"; }

  /// What a kill left of a checkpoint that was being written.
  static bool is_torn(const io::Path& file) {
    return detail::is_numbered(file.filename().string(), ".step_", 9, ".safetensors.partial");
  }

  /// An empty folder does not count: it may be a link to a larger disk, made ready for the run.
  std::optional<io::Path> first_part() const {
    for (const io::Path& part : {checkpoints(), model(), metrics(), config()}) {
      const std::vector<io::Path> entries = detail::entries_of(part);
      if (!entries.empty()) return entries.front();
      if (exists(symlink_status(part)) && !is_directory(part)) return part;
    }
    return std::nullopt;
  }

  std::vector<io::Path> checkpoint_files() const {
    std::vector<io::Path> files = detail::entries_of(checkpoints());
    std::erase_if(files, [](const io::Path& file) { return !detail::has_checkpoint_name(file); });
    return files;
  }

  io::Path path_;
  std::optional<detail::File> lock_;
};

}  // namespace gradus::train
