#pragma once

// The rule for every file that a program removes or replaces: Gradus must be able to prove that it wrote the file,
// and the replacement must be whole on disk first.

#include <functional>
#include <string_view>

#include "gradus/io/atomic_file.hpp"

namespace gradus::detail {

/// Whether Gradus wrote the plain file at a path.
using Proof = std::function<bool(const io::Path&)>;

/// A proof by content: the file starts with `start`, and has `mark` in its first `reach` bytes.
struct Signature {
  std::string_view start, mark{};
  std::size_t reach = std::string_view::npos;

  bool operator()(const io::Path& path) const {
    std::error_code unreadable;
    if (!std::filesystem::is_regular_file(path, unreadable)) return false;
    const MappedFile file(path);
    return file.bytes().starts_with(start) && file.bytes().substr(0, reach).find(mark) != std::string_view::npos;
  }
};

/// A symbolic link always counts as the user's file.
inline bool is_own(const io::Path& path, const Proof& proof) {
  return is_regular_file(symlink_status(path)) && proof(path);
}

/// Whether nothing of the user's is lost if a new file takes this name.
inline bool may_replace(const io::Path& path, const Proof& proof) {
  return !exists(symlink_status(path)) ||
         is_own(path, [&](const io::Path& file) { return is_empty(file) || proof(file); });
}

[[noreturn]] inline void refuse_to_replace(const io::Path& path) {
  fail("write", "{} is in the way, and is not a file as Gradus wrote it; move it, or write to another place",
       path.string());
}

inline void require_replaceable(const io::Path& path, const Proof& proof) {
  if (!may_replace(path, proof)) refuse_to_replace(path);
}

/// Leaves any other file alone.
inline void remove_if_own(const io::Path& path, const Proof& proof) {
  if (is_own(path, proof)) std::filesystem::remove(path);
}

/// Where a chain of links ends, even if nothing is there yet.
inline io::Path link_target(io::Path path) {
  for (int links = 0; is_symlink(symlink_status(path)); ++links) {
    if (links == 40) fail_to_write(path, "its links form a loop");
    path = path.parent_path() / read_symlink(path);
  }
  return path;
}

/// A pipe, a terminal or a device, which is written directly and never replaced.
inline bool is_stream(const io::Path& path) {
  std::error_code missing;
  return std::filesystem::is_other(path, missing);
}

/// Throws unless `write_output` may write there. Call it before long work.
inline void require_writable_output(const io::Path& path, const Proof& proof) {
  if (!is_stream(path)) require_replaceable(link_target(path), proof);
}

/// Writes a result where the user asked: through a link, into a pipe, or in place of an earlier result.
inline void write_output(const io::Path& path, std::string_view bytes, const Proof& proof) {
  require_writable_output(path, proof);
  if (!is_stream(path)) return io::write_file(link_target(path), bytes);
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to_write(path);
  File(descriptor, path).write(bytes);
}

}  // namespace gradus::detail
