#pragma once

// The environment variables of Hugging Face's Python client, huggingface_hub, with the meanings that it gives them.

#include <string>

#include "gradus/io/file.hpp"

namespace gradus::apps {

struct HubSettings {
  std::string endpoint;
  io::Path cache;
  std::string token;
  std::string token_hint;                             ///< What to check if the hub refuses access
  std::string offline_variable;                       ///< The variable that forbids requests, if one does
  Index lookup_timeout = 10, download_timeout = 120;  ///< In seconds
  bool makes_symlinks = true, uses_shared_blobs = true, shows_progress = true;

  static HubSettings from_environment();
};

}  // namespace gradus::apps
