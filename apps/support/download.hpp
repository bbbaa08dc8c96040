#pragma once

#include <string>

#include "gradus/io/file.hpp"

// Transfers from the Hugging Face hub. In a build without libcurl and OpenSSL, the hub counts as out of reach.

namespace gradus::apps {

struct RemoteFile {
  std::string problem;  ///< Why there was no answer, or only a passing failure
  long status = 0;
  std::string commit{}, hash{};
  Index size = -1;
};

RemoteFile describe_remote(const std::string& url, const std::string& token);

/// Appends what `partial` lacks. A broken transfer is resumed, for as long as that makes progress.
void download_rest(const std::string& url, const std::string& token, const io::Path& partial, Index size);

/// The hub gives SHA-256 for a large file, and Git's SHA-1 for a small one.
bool has_hash(const io::Path& path, const std::string& hash);

}  // namespace gradus::apps
