#pragma once

// Builds self-contained HTML pages from templates.

#include <map>
#include <string>
#include <string_view>

#include "gradus/io/json.hpp"

namespace gradus::apps {

/// `form` with each {{name}} replaced. Substituted text is not scanned again, so a user's braces stay literal.
std::string filled(std::string_view form, const std::map<std::string, std::string>& fields);

/// JSON that is safe inside a script element.
std::string json_in_script(const detail::Json& value);

/// A self-contained page. `title` is plain text, and the rest is markup and code.
std::string whole_page(std::string_view title, const std::string& body, std::string_view style = "",
                       std::string_view script = "");

}  // namespace gradus::apps
