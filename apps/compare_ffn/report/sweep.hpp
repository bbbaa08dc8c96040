#pragma once

// What --sweep adds to a report: a figure, and over sizes and budgets a scaling law for each variant.

#include "compare_ffn/report/charts.hpp"
#include "compare_ffn/report/table.hpp"

namespace gradus::apps {

struct SweepReport {
  explicit SweepReport(const std::vector<VariantRuns>& all_runs);

  std::vector<Chart> charts;
  ReportTable laws;  ///< It has only its heading if no law could be fitted.
  Json laws_json = Json::array();
};

}  // namespace gradus::apps
