#pragma once

// A comparison's report, as text, CSV, JSON and HTML.

#include "compare_ffn/study.hpp"

namespace gradus::apps {

/// Writes the tables, the figures and report.html into the comparison's folder, and prints the result.
void publish_report(const Comparison& comparison, const std::vector<VariantRuns>& all_runs);

}  // namespace gradus::apps
