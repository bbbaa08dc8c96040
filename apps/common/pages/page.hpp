#pragma once

#include <map>
#include <string>
#include <string_view>

#include "gradus/io/json.hpp"

namespace gradus::apps {

/// `form` with each {{name}} replaced. What is put in is not searched again, so a user's braces stay text.
std::string filled(std::string_view form, const std::map<std::string, std::string>& fields);

/// JSON that is safe inside a script element.
std::string json_in_script(const detail::Json& value);

/// A whole page that needs no other file. `title` is text, and the rest is markup and code.
std::string whole_page(std::string_view title, const std::string& body, std::string_view style = "",
                       std::string_view script = "");

}  // namespace gradus::apps
