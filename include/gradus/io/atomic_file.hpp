#pragma once

// Atomic file writes: to a temporary name, then fsync and rename.

#include <string_view>

#include "gradus/io/file.hpp"

namespace gradus {

namespace detail {

/// The temporary name of a file or folder that is being written.
inline io::Path partial_path(const io::Path& path) {
  return path.parent_path() / ("." + path.filename().string() + ".partial");
}

inline void create_folder(const io::Path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail_to_write(folder, error.message());
}

/// Renames in a way that survives a power cut.
inline void move_into_place(const io::Path& partial, const io::Path& path) {
  if (rename(partial.c_str(), path.c_str()) != 0) fail_to_write(path);
  File::for_reading(path.has_parent_path() ? path.parent_path() : ".").sync();
}

}  // namespace detail

namespace io {

/// A file that appears whole, on `commit`, or not at all. Until then, an older file of that name stays as it is.
class AtomicFile {
 public:
  explicit AtomicFile(Path path)
      : path_(std::move(path)), file_(detail::File::for_writing(detail::partial_path(path_), O_TRUNC)) {}
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() {
    if (!is_committed_) unlink(file_.path().c_str());
  }

  void write(std::string_view bytes) const { file_.write(bytes); }

  void commit() {
    file_.sync();
    detail::move_into_place(file_.path(), path_);
    is_committed_ = true;
  }

 private:
  Path path_;
  detail::File file_;
  bool is_committed_ = false;
};

/// A path for a file that people share. An absolute one becomes relative if it lies below the current folder, and
/// otherwise only its last name.
inline std::string shareable_path(const Path& path) {
  if (!path.is_absolute()) return path.string();
  const Path whole = (path / "").lexically_normal().parent_path(), here = std::filesystem::current_path();
  const Path below = whole.lexically_relative(here);
  return (here.has_relative_path() && *below.begin() != ".." ? below : whole.filename()).string();
}

inline void write_file(const Path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace io

}  // namespace gradus
