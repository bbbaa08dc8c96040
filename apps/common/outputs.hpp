#pragma once

// Results that go wherever the user asks, such as pages, figures and tables. Their folder's manifest lists each
// with its checksum, so Gradus replaces only what it wrote and nobody has changed since.

#include <string>

#include "common/outputs_migration.hpp"
#include "gradus/io/checksum.hpp"

namespace gradus::detail {

/// A line is "CHECKSUM NAME". Lines are only appended, so neither a kill nor a second writer can lose one.
inline io::Path output_manifest(const io::Path& file) { return file.parent_path() / ".gradus-files"; }

inline std::string manifest_line(const io::Path& file, std::string_view bytes) {
  Checksum sum;
  sum.add(bytes);
  return fmt::format("{} {}\n", sum.to_string(), file.filename().string());
}

inline bool manifest_has(const io::Path& file, std::string_view text) {
  return Signature{"", text}(output_manifest(file));
}

inline bool is_output(const io::Path& file) {
  if (!manifest_has(file, " " + file.filename().string() + "\n")) return is_output_of_first_release(file);
  return manifest_has(file, manifest_line(file, MappedFile(file).bytes()));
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
inline void require_writable_output(const io::Path& path) {
  if (!is_stream(path)) require_replaceable(link_target(path), is_output);
}

/// Writes through a link, into a pipe, or in place of an earlier result.
inline void write_output(const io::Path& path, std::string_view bytes) {
  require_writable_output(path);
  if (is_stream(path)) {
    const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) fail_to_write(path);
    return File(descriptor, path).write(bytes);
  }
  const io::Path target = link_target(path);
  io::AtomicFile file(target);
  file.write(bytes);
  const auto list = [&](std::string_view content) {
    const std::string line = manifest_line(target, content);
    if (!manifest_has(target, line)) File::for_writing(output_manifest(target), O_APPEND).write(line);
  };
  if (exists(target))
    list(MappedFile(target).bytes());  // It may be of 0.1, and must stay ours until it is replaced.
  list(bytes);
  file.commit();
}

}  // namespace gradus::detail
