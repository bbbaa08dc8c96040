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

}  // namespace gradus::detail
