#pragma once

#include <initializer_list>

namespace gradus::course {

/// Checks the last exercise, after those before it, which it uses. `text_file` may be null. Returns the exit
/// status.
int run(std::initializer_list<int> exercises, const char* text_file);

}  // namespace gradus::course
