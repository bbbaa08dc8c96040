#pragma once

// The manifest of a prepared folder: each of its files with its size, so that a partial copy is noticed.

#include <string>
#include <vector>

#include "gradus/data/corpus/file_names.hpp"
#include "gradus/io/json.hpp"
#include "gradus/io/own_files.hpp"

namespace gradus::detail {

inline constexpr const char* kManifestFile = "manifest.json";
inline constexpr Signature kManifest{"{", "\"gradus_manifest\":"};
inline constexpr Index kManifestFormat = 1;

/// Sizes by name; empty if the folder has no manifest.
inline Json listed_files(const io::Path& folder) {
  const io::Path path = folder / kManifestFile;
  if (!kManifest(path)) return Json::object();
  return with_json_file(path, [&](const Json& manifest) {
    if (manifest.at("gradus_manifest") != kManifestFormat) reject_file(path, "a newer Gradus wrote this; upgrade");
    return manifest.at("bytes");
  });
}

inline void require_listed_files(const io::Path& folder) {
  const Json listed = listed_files(folder);
  constexpr const char* kAdvice = "run `prepare` again with --overwrite, or name the token files to read";
  for (const auto& [name, size] : listed.items()) {
    const io::Path file = folder / name;
    if (!exists(file))
      reject_file(file, "{} lists this file, and it is missing; restore it, {}", kManifestFile, kAdvice);
    if (file.extension() != ".json" && size != file_size(file))
      reject_file(file, "it is truncated or replaced: {} lists it with {} bytes; {}", kManifestFile, size.dump(),
                  kAdvice);
  }
  for (const io::Path& file : entries_of(folder)) {
    const std::string name = file.filename().string();
    if (!listed.empty() && is_token_file(file) && !name.starts_with('.') && !listed.contains(name))
      reject_file(file, "`prepare` did not write this with the rest; move it, or name the token files to read");
  }
}

}  // namespace gradus::detail
