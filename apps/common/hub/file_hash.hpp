#pragma once

// Checks a downloaded file against the hub's hash.

#include <string>

#include "gradus/io/file.hpp"

namespace gradus::apps {

/// Whether `hash` is the SHA-1 or SHA-256 of the file, or of Git's blob of it. The hub gives the first kind for a
/// large file, and the second for a small one.
bool has_hash(const detail::File& file, const std::string& hash);

}  // namespace gradus::apps
