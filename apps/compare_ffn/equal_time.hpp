#pragma once

// Gives each variant the steps that take as long as its baseline's.

#include "compare_ffn/request.hpp"

namespace gradus::apps {

/// The steps are kept in the comparison's folder, so a later command times nothing and finds the same runs.
void fit_steps_to_time(Comparison& comparison);

}  // namespace gradus::apps
