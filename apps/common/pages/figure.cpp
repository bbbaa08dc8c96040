#include "common/pages/figure.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "common/pages/markup.hpp"
#include "gradus/core/error.hpp"

namespace gradus::apps::figure {

namespace {

constexpr double kWidth = 480, kRow = 20, kCharWidth = 7.2;
constexpr std::array kColours{"#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7", "#888888"};
constexpr std::array kDashes{"none", "7 3", "2 3", "9 3 2 3"};

/// Maps the data range, extended to round numbers, onto [from, to].
class Axis {
 public:
  Axis(double from, double to) : from_(from), to_(to) {}

  void include(double value) {
    if (!std::isfinite(value)) return;
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
  }

  /// Call it after the last `include`.
  std::vector<double> choose_ticks() {
    if (min_ > max_) min_ = max_ = 0;
    const double span = max_ > min_ ? max_ - min_ : std::max(std::abs(max_), 1e-3);
    const double unit = std::pow(10, std::floor(std::log10(span / 5)));
    const double step = unit * (span / unit > 30 ? 10 : span / unit > 12 ? 5 : span / unit > 6 ? 2 : 1);
    const double first = std::floor(min_ / step), count = std::max(std::ceil(max_ / step) - first, 1.0);
    min_ = first * step;
    max_ = (first + count) * step;
    std::vector<double> ticks;
    for (int tick = 0; tick <= count; ++tick) ticks.push_back((first + tick) * step + 0.0);
    return ticks;
  }

  double operator()(double value) const { return from_ + (to_ - from_) * (value - min_) / (max_ - min_); }

 private:
  double from_, to_, min_ = HUGE_VAL, max_ = -HUGE_VAL;
};

std::string tick_text(double value) {
  for (const auto& [size, suffix] : {std::pair{1e9, "B"}, {1e6, "M"}, {1e3, "k"}}) {
    if (std::abs(value) >= size) return fmt::format("{:.4g}{}", value / size, suffix);
  }
  return fmt::format("{:.5g}", value);
}

std::string text_at(double x, double y, std::string_view words, std::string_view anchor = "start") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor,
                     escaped(words));
}

std::string rule(double x1, double y1, double x2, double y2, double opacity) {
  return fmt::format("<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\" stroke=\"currentColor\" opacity=\"{}\"/>\n", x1, y1,
                     x2, y2, opacity);
}

std::string x_axis(Axis& x, const std::string& label, double top, double bottom) {
  std::string svg = text_at(kWidth / 2, bottom + 36, label, "middle");
  for (const double tick : x.choose_ticks())
    svg += rule(x(tick), top, x(tick), bottom, 0.15) + text_at(x(tick), bottom + 17, tick_text(tick), "middle");
  return svg;
}

/// The grey is visible in light and dark themes. A page replaces it with its text colour.
std::string svg_document(const std::string& title, double height, const std::string& body) {
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {0} {1:.0f}\" width=\"{0}\" role=\"img\" "
      "aria-label=\"{2}\" color=\"#767676\" fill=\"currentColor\" font-family=\"sans-serif\" font-size=\"13\">\n"
      "<text y=\"15\" font-weight=\"bold\">{2}</text>\n{3}</svg>\n",
      kWidth, height, escaped(title), body);
}

std::string band(const Series& series, const Axis& x, const Axis& y, const char* colour) {
  std::string upper, lower;
  for (std::size_t i = 0; i < series.low.size(); ++i) {
    if (!std::isfinite(series.x[i] + series.low[i] + series.high[i])) continue;
    upper += fmt::format("{:.1f},{:.1f} ", x(series.x[i]), y(series.high[i]));
    lower.insert(0, fmt::format("{:.1f},{:.1f} ", x(series.x[i]), y(series.low[i])));
  }
  if (series.low == series.high) return "";
  return fmt::format("<polygon points=\"{}{}\" fill=\"{}\" opacity=\"0.2\"/>\n", upper, lower, colour);
}

}  // namespace

void Series::add_spread(double at, const std::vector<double>& values) {
  if (values.empty()) return;
  add(at, std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size()));
  low.push_back(std::ranges::min(values));
  high.push_back(std::ranges::max(values));
}

std::string lines(const Labels& labels, const std::vector<Series>& all) {
  constexpr double kLeft = 56, kTop = 46, kBottom = 270;
  Axis x(kLeft, kWidth - 20), y(kBottom, kTop);
  for (const Series& series : all) {
    for (const double value : series.x) x.include(value);
    for (const auto* values : {&series.y, &series.low, &series.high}) {
      for (const double value : *values) y.include(value);
    }
  }
  std::string svg = text_at(0, kTop - 12, labels.y) + x_axis(x, labels.x, kTop, kBottom);
  for (const double tick : y.choose_ticks()) {
    svg += rule(kLeft, y(tick), kWidth - 20, y(tick), tick == 0 ? 0.6 : 0.15);
    svg += text_at(kLeft - 6, y(tick) + 4, tick_text(tick), "end");
  }
  for (std::size_t index = 0; index < all.size(); ++index)
    svg += band(all[index], x, y, kColours[index % kColours.size()]);

  double legend_x = 0, legend_y = kBottom + 58;
  for (std::size_t index = 0; index < all.size(); ++index) {
    const Series& series = all[index];
    std::string path;
    for (std::size_t i = 0; i < series.x.size(); ++i) {
      if (!std::isfinite(series.x[i] + series.y[i])) continue;
      const bool is_first = path.empty();  // "h1" makes a single point visible.
      path += fmt::format("{}{:.1f} {:.1f}{}", is_first ? 'M' : 'L', x(series.x[i]), y(series.y[i]),
                          is_first ? "h1" : "");
    }
    if (!series.name.empty()) {
      const double width = 46 + kCharWidth * static_cast<double>(series.name.size());
      if (legend_x > 0 && legend_x + width > kWidth) legend_x = 0, legend_y += kRow;
      path += fmt::format("M{:.0f} {:.0f}h28", legend_x, legend_y - 4);
      svg += text_at(legend_x + 33, legend_y, series.name);
      legend_x += width;
    }
    svg += fmt::format(
        "<path d=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"2\" stroke-dasharray=\"{}\"><title>{}</title>"
        "</path>\n",
        path, kColours[index % kColours.size()], kDashes[index % kDashes.size()], escaped(series.name));
  }
  return svg_document(labels.title, legend_x > 0 ? legend_y + 8 : kBottom + 44, svg);
}

std::string intervals(const Labels& labels, const std::vector<Estimate>& all) {
  constexpr double kTop = 28, kPitch = 36;
  const double bottom = kTop + kPitch * static_cast<double>(all.size());
  Axis x(24, kWidth - 24);
  x.include(0);
  for (const Estimate& estimate : all) {
    for (const double value : {estimate.low, estimate.middle, estimate.high}) x.include(value);
    for (const double value : estimate.observations) x.include(value);
  }
  std::string svg = x_axis(x, labels.x, kTop, bottom);
  svg += rule(x(0), kTop, x(0), bottom, 0.9);
  double y = kTop + 25;
  for (const Estimate& estimate : all) {
    svg += text_at(0, y - 10, estimate.name);
    const auto dot = [&](double value, double radius, const char* paint) {
      if (std::isfinite(value))
        svg += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.0f}\" r=\"{}\" {}/>\n", x(value), y, radius, paint);
    };
    if (std::isfinite(estimate.high - estimate.low)) {
      svg += fmt::format("<path d=\"M{:.1f} {:.0f}H{:.1f}\" stroke=\"{}\" stroke-width=\"3\"/>\n", x(estimate.low),
                         y, x(estimate.high), kColours[0]);
    }
    for (const double value : estimate.observations) dot(value, 3, "fill=\"none\" stroke=\"#e69f00\"");
    dot(estimate.middle, 5, "fill=\"#0072b2\"");
    y += kPitch;
  }
  return svg_document(labels.title, bottom + 44, svg);
}

std::string heatmaps(const std::string& title, const std::vector<Grid>& all) {
  constexpr double kTop = 62, kGap = 22;
  float largest = 0;
  double columns = 0, height = 0;
  for (const Grid& grid : all) {
    columns += static_cast<double>(grid.columns);
    for (const float value : grid.values) largest = std::max(largest, std::abs(value));
  }
  const double cell = std::min(40.0, (kWidth - 1 - kGap * static_cast<double>(all.size())) / columns);
  std::string svg;
  double left = kGap;
  for (const Grid& grid : all) {
    const auto x = [&](std::size_t column) { return left + cell * static_cast<double>(column); };
    const auto y = [&](std::size_t row) { return kTop + cell * static_cast<double>(row); };
    const std::size_t rows = grid.values.size() / grid.columns;
    svg += text_at(left, 38, grid.name);
    for (std::size_t row = 0; row < grid.row_labels.size(); ++row)
      svg += text_at(left - 4, y(row) + cell / 2 + 4, grid.row_labels[row], "end");
    for (std::size_t column = 0; column < grid.column_labels.size(); ++column)
      svg += text_at(x(column) + cell / 2, kTop - 5, grid.column_labels[column], "middle");
    for (std::size_t i = 0; i < grid.values.size(); ++i) {
      const float value = grid.values[i];
      const double shade = std::abs(value) / largest, at_x = x(i % grid.columns), at_y = y(i / grid.columns);
      if (shade >= 0.02) {
        svg +=
            fmt::format("<path d=\"M{:.1f} {:.1f}h{:.1f}v{:.1f}H{:.1f}\" fill=\"{}\" opacity=\"{:.2f}\"/>\n", at_x,
                        at_y, cell, cell, at_x, kColours[value < 0 ? 1 : 0], cell < 30 ? shade : shade * 0.5);
      }
      if (cell >= 30) svg += text_at(at_x + cell / 2, at_y + cell / 2 + 4, fmt::format("{:.3g}", value), "middle");
    }
    svg += fmt::format("<path d=\"M{:.1f} {}H{:.1f}V{:.1f}H{:.1f}z\" fill=\"none\" stroke=\"currentColor\"/>\n",
                       left, kTop, x(grid.columns), y(rows), left);
    height = std::max(height, y(rows) + 4);
    left = x(grid.columns) + kGap;
  }
  return svg_document(title, height, svg);
}

}  // namespace gradus::apps::figure
