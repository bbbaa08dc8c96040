#pragma once

#include <sys/file.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "gradus/train/checkpoint.hpp"

namespace gradus::train {

/// The files of one training run.
class RunFolder {
 public:
  explicit RunFolder(io::Path path) : path_(std::move(path)) {}

  const io::Path& path() const { return path_; }
  io::Path config() const { return path_ / "config.toml"; }
  io::Path metrics() const { return path_ / "metrics.jsonl"; }
  io::Path model() const { return path_ / "model"; }
  io::Path checkpoint(Index step) const { return checkpoints() / fmt::format("step_{:09}.safetensors", step); }

  bool holds_run() const {
    const auto all = parts();
    return std::any_of(all.begin(), all.end(), [](const io::Path& part) { return std::filesystem::exists(part); });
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
  }

  /// Deletes the run, and nothing else in the folder. Each part is renamed first, so none is ever seen half gone.
  void clear() const {
    for (const io::Path& part : parts()) {
      std::filesystem::remove_all(detail::partial_path(part));
      if (std::filesystem::exists(part)) std::filesystem::rename(part, detail::partial_path(part));
      std::filesystem::remove_all(detail::partial_path(part));
    }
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
  template <std::floating_point P, Device D>
  void save(Index step, Index previous_step, const nn::ModuleOf<P, D>& trained,
            const optim::Optimizer<P, D>& optimizer, const io::Metadata& notes) const {
    detail::create_folder(checkpoints());
    save_checkpoint(checkpoint(step), trained, optimizer, notes);
    for (const io::Path& file : checkpoint_files()) {
      if (file != checkpoint(step) && file != checkpoint(previous_step)) std::filesystem::remove(file);
    }
    for (const io::Path& file : files_in_checkpoints(".step_", ".partial")) std::filesystem::remove(file);
  }

 private:
  io::Path checkpoints() const { return path_ / "checkpoints"; }
  std::vector<io::Path> parts() const { return {model(), checkpoints(), metrics(), config()}; }
  std::vector<io::Path> checkpoint_files() const { return files_in_checkpoints("step_", ".safetensors"); }

  std::vector<io::Path> files_in_checkpoints(std::string_view prefix, std::string_view extension) const {
    std::vector<io::Path> files;
    if (!std::filesystem::exists(checkpoints())) return files;
    for (const auto& entry : std::filesystem::directory_iterator(checkpoints())) {
      const io::Path& file = entry.path();
      if (file.filename().string().starts_with(prefix) && file.extension() == extension) files.push_back(file);
    }
    std::sort(files.begin(), files.end());
    return files;
  }

  io::Path path_;
  std::optional<detail::File> lock_;
};

}  // namespace gradus::train
