#pragma once

// A table of a report, in each of its formats.

#include <string>
#include <vector>

namespace gradus::apps {

/// Rows of text under a heading, in the forms of a report. The first column holds users' words, and stays text in
/// all.
struct ReportTable {
  std::vector<std::vector<std::string>> rows;
  std::size_t labels = 1;  ///< In CSV, so many columns hold words.

  std::string markdown() const;  ///< Aligned, for a terminal too
  std::string csv() const;
  std::string latex() const;
  std::string html() const;
};

}  // namespace gradus::apps
