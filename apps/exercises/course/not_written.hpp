#pragma once

/// Stands in the body of a function that is left to write, and ends the check.
[[noreturn]] void not_written(const char* function = __builtin_FUNCTION());
