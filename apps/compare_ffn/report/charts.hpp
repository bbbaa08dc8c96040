#pragma once

// The figures of a comparison's report.

#include <string>
#include <vector>

#include "compare_ffn/study.hpp"

namespace gradus::apps {

struct Chart {
  std::string file, svg;  // With no file, it is only in the page.
};

std::vector<Chart> comparison_charts(const std::vector<VariantRuns>& results);

}  // namespace gradus::apps
