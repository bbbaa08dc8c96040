#pragma once

// The config.toml of a run or a comparison. Its paths are absolute, and a comment says where it was written, so
// data that moved along with it can be found again.

#include <string>

#include "common/cli/flags.hpp"
#include "gradus/io/file.hpp"

namespace gradus::apps {

/// So that config.toml works from any folder.
void make_absolute(std::string& path);

/// The comments that open the config.toml of `program` in `folder`.
std::string config_heading(const std::string& program, const io::Path& folder);

/// Points the paths in `settings` to where they lie now, if they moved with `config`. Failing that,
/// `may_search` allows a look for paths of the same ending in the folders around it.
Settings follow_move(Settings settings, const io::Path& config, bool may_search);

/// A config file's settings, migrated if an earlier release stored them, and with `follow_move`.
Settings read_config(const io::Path& config, bool may_search);

}  // namespace gradus::apps
