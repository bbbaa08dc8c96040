#pragma once

#include <string_view>

// Files that embed.cmake builds into the programs.

namespace gradus::apps::embedded {

/// The project's sources and docs, as one text.
std::string_view own_sources();

// From pages/
std::string_view page_html();
std::string_view page_css();
std::string_view page_js();
std::string_view report_html();
std::string_view inspect_html();
std::string_view inspect_css();
std::string_view inspect_js();

}  // namespace gradus::apps::embedded
