#pragma once

#include <string>
#include <vector>

#include "compare_ffn/study.hpp"

namespace gradus::apps {

struct Chart {
  std::string file, svg;
};

std::vector<Chart> comparison_charts(const std::vector<Standing>& standings);

}  // namespace gradus::apps
