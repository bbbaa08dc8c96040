#pragma once

#include <string_view>

// Files that embed.cmake builds into the programs.

namespace gradus::apps::embedded {

/// The project's sources and docs, as one text.
std::string_view own_sources();

}  // namespace gradus::apps::embedded
