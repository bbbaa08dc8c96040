#pragma once

// Keeps a user's or a model's text from acting as commands to a terminal.

#include <string>
#include <string_view>

namespace gradus::apps {

/// On a terminal, control characters but for line breaks and tabs are spelled out, as are bytes that are not UTF-8.
/// JSON stays the same JSON. For a pipe or a file, the text is unchanged.
std::string inert_on_terminal(std::string_view text, int descriptor);

}  // namespace gradus::apps
