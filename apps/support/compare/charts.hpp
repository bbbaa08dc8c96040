#pragma once

#include <string>
#include <vector>

#include "support/compare/study.hpp"

namespace gradus::apps {

struct Chart {
  std::string file, svg;
};

std::vector<Chart> comparison_charts(const std::vector<Standing>& standings);

}  // namespace gradus::apps
