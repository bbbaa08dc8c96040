#pragma once

// Transfers from the Hugging Face hub: its headers, redirects, retries and resuming.

#include <optional>
#include <string>

#include "common/hub/hub_settings.hpp"
#include "gradus/io/file.hpp"

namespace gradus::apps {

struct RemoteFile {
  enum Outcome {
    kFound,
    kNoSuchFile,      ///< The hub says that `commit` lacks the file.
    kNoSuchRevision,  ///< The hub has the repository, without that branch, tag or commit.
    kUnexplained404,  ///< As from a mirror or a proxy, which may be wrong.
    kRefused,         ///< A private, gated or unknown repository.
    kBusy,            ///< The server is there, and may answer later.
    kUnreachable
  };

  Outcome outcome = kUnreachable;
  std::string problem{}, commit{}, etag{}, xet_hash{};
  Index size = -1;
};

enum class Retries {
  kNever,
  kIfConnected,  ///< A machine without a network gets its error quickly.
  kAlways
};

RemoteFile describe_remote(const HubSettings& settings, const std::string& url, Retries retries);

/// The body of a small answer, or nothing if the request fails.
std::optional<std::string> read_remote(const HubSettings& settings, const std::string& url);

/// Completes `partial`, verifies it and renames it to `target`. A broken transfer resumes, now or in a later call.
void download_file(const HubSettings& settings, const std::string& url, const RemoteFile& remote,
                   const io::Path& partial, const io::Path& target);

}  // namespace gradus::apps
