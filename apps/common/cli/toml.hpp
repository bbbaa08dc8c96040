#pragma once

// Config files: `key = value` in TOML, without tables. A value is a string, a number, true, false, or a list of
// those.

#include <string>
#include <string_view>

#include "common/cli/flags.hpp"

namespace gradus::apps {

/// `origin` names the text in errors. In a key, '_' stands for '-'.
Settings parse_toml(std::string_view text, const std::string& origin);

/// A file of at most 1 MB.
Settings read_toml(const std::string& path);

/// Throws unless the text is UTF-8.
std::string toml_string(std::string_view text);

}  // namespace gradus::apps
