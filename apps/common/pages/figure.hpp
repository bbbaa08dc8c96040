#pragma once

// Charts as SVG, for a page or as files. The colours are Okabe and Ito's, which colour-blind readers can tell
// apart.

#include <string>
#include <vector>

namespace gradus::apps::figure {

struct Labels {
  std::string title, x, y{};
};

/// Points that are not finite are left out.
struct Series {
  std::string name;
  std::vector<double> x{}, y{};
  std::vector<double> low{}, high{};  ///< A band around the line, for all its points or for none

  void add(double at, double value) {
    x.push_back(at);
    y.push_back(value);
  }

  /// The mean of the values, in a band from the least to the greatest.
  void add_spread(double at, const std::vector<double>& values);
};

std::string lines(const Labels& labels, const std::vector<Series>& all);

/// An estimate, its interval, and the observations behind it.
struct Estimate {
  std::string name;
  double low, middle, high;
  std::vector<double> observations{};
};

/// One row for each, against a line at zero.
std::string intervals(const Labels& labels, const std::vector<Estimate>& all);

/// A matrix in row-major order. The labels may be left out.
struct Grid {
  std::string name;
  std::size_t columns;
  std::vector<float> values;
  std::vector<std::string> row_labels{}, column_labels{};
};

/// Side by side, on one scale: blue for positive values and orange for negative ones.
std::string heatmaps(const std::string& title, const std::vector<Grid>& all);

}  // namespace gradus::apps::figure
