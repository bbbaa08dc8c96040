#pragma once

// Aligned, coloured text tables for the reports.

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "gradus/core/error.hpp"
#include "gradus/kernels/real.hpp"

namespace gradus::detail {

enum class Colour { kNone = 0, kBold = 1, kRed = 31, kGreen = 32, kYellow = 33 };  // As terminals number them

struct Cell {
  std::string text;
  Colour colour = Colour::kNone;
};

inline std::string painted(const Cell& cell, bool with_colour) {
  if (!with_colour || cell.colour == Colour::kNone) return cell.text;
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(cell.colour), cell.text);
}

/// Empty for NaN, which stands for no value.
inline Cell error_cell(double error) { return {is_nan(error) ? "" : fmt::format("{:.1e}", error)}; }
inline Cell cosine_cell(double cosine) { return {is_nan(cosine) ? "" : fmt::format("{:.6f}", cosine)}; }

/// Text in aligned columns. A column without any text is left out.
class Table {
 public:
  /// A heading that starts with '>' aligns its column to the right.
  explicit Table(std::vector<std::string> headings) : headings_(std::move(headings)) {}

  void add(std::vector<Cell> row) { rows_.push_back(std::move(row)); }

  std::string to_string(bool with_colour) const {
    std::vector<std::string> lines(rows_.size() + 1);
    for (std::size_t column = 0; column < headings_.size(); ++column) {
      const bool aligns_right = headings_[column].starts_with('>');
      std::vector<Cell> cells{{headings_[column].substr(aligns_right ? 1 : 0), Colour::kBold}};
      std::size_t width = 0;
      for (const auto& row : rows_) width = std::max(width, letters(cells.emplace_back(row.at(column))));
      if (width == 0) continue;
      width = std::max(width, letters(cells.front()));
      for (std::size_t line = 0; line < lines.size(); ++line) {
        const std::string text = painted(cells[line], with_colour), gap(width - letters(cells[line]), ' ');
        lines[line] += (aligns_right ? gap + text : text + gap) + "  ";
      }
    }
    std::string all;
    for (const std::string& line : lines) all += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
    return all;
  }

 private:
  static std::size_t letters(const Cell& cell) {
    const auto starts_letter = [](char byte) { return (byte & 0xC0) != 0x80; };  // In UTF-8
    return static_cast<std::size_t>(std::count_if(cell.text.begin(), cell.text.end(), starts_letter));
  }

  std::vector<std::string> headings_;
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace gradus::detail
