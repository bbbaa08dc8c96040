#pragma once

#include <initializer_list>

namespace gradus::course {

/// Checks the last exercise, after those before it, which it uses. `object_file` is its compiled file, and
/// `path` is DATA or null. Returns the exit status.
int run(std::initializer_list<int> exercises, const char* object_file, const char* path);

}  // namespace gradus::course
