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

inline void write_file(const Path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace io

}  // namespace gradus
