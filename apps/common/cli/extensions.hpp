#pragma once

// A user's variants and ops, from the header that GRADUS_EXTENSIONS names. Only extensions.cpp includes that
// header, so an edit of it compiles one file again.

#include <string_view>

namespace gradus::apps {

/// Calls the header's `register_extensions<T, D>()`, for the element type and the device of these names.
void load_extensions(std::string_view dtype, std::string_view device);

}  // namespace gradus::apps
