#pragma once

// The results of gradcheck, as text or JSON.

#include <optional>
#include <string>
#include <vector>

#include "gradcheck/reference.hpp"
#include "gradus/check/diagnose.hpp"

namespace gradus::apps {

/// All that gradcheck prints.
struct Findings {
  struct Comparison {
    std::string name;
    double tolerance;
    check::Report report;  ///< It leaves out what does not apply, such as an op without a composed form.
  };

  std::string subject;  ///< What was checked, in a line
  double tolerance;
  check::Report differences{};
  std::vector<Comparison> comparisons{};
  std::optional<check::Diagnosis> diagnosis{};
  Index diagnosed_tokens = 0;

  bool passed() const;
  const char* verdict() const;  ///< As check::Report's, of all the checks together
  std::string to_string(bool with_colour) const;
  Json to_json() const;
};

Findings check_model(const CheckRequest& request, const std::vector<ComparisonTarget>& targets);
Findings check_ops(const CheckRequest& request, const std::vector<ComparisonTarget>& targets);

}  // namespace gradus::apps
