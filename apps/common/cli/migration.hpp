#pragma once

// The one place that knows the settings of earlier releases. It spells out what their defaults meant, so that a
// stored run or comparison keeps its meaning. Models have theirs in gradus/io/hf/config_migration.hpp.

#include <string>

#include "common/cli/flags.hpp"

namespace gradus::apps {

/// The first line of stored settings. Those of 0.1 have none.
inline constexpr const char* kSettingsFormatLine = "gradus-format = 2\n";

/// The values of the hidden flag --data-rules, by which a stored run goes on reading the same tokens.
enum DataRules : Index { kFirstRules = 1, kSecondRules, kCurrentRules };

/// `is_stored` says that Gradus wrote the settings. A user's own file takes today's defaults.
Settings migrated(Settings settings, const std::string& origin, bool is_stored);

}  // namespace gradus::apps
