#pragma once

// Files that embed.cmake builds into the programs.

#include <string_view>

namespace gradus::apps::embedded {

/// The sources and docs of Gradus 0.1, as one text. It never changes, so that a first run can be repeated.
std::string_view default_corpus();

// The parts of the pages
std::string_view page_html();
std::string_view page_css();
std::string_view page_js();
std::string_view report_html();
std::string_view inspect_html();
std::string_view inspect_css();
std::string_view inspect_js();
std::string_view widgets_js();
std::string_view attention_js();
std::string_view causes_js();

}  // namespace gradus::apps::embedded
