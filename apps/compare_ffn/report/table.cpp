#include "compare_ffn/report/table.hpp"

#include <algorithm>
#include <map>

#include "common/pages/markup.hpp"
#include "gradus/core/error.hpp"

namespace gradus::apps {

namespace {

std::string with_replacements(const std::string& text, const std::map<char, std::string>& replacements) {
  std::string result;
  for (const char letter : text)
    result += replacements.contains(letter) ? std::string(replacements.at(letter)) : std::string(1, letter);
  return result;
}

std::string csv_field(const std::string& text, bool is_label) {
  const bool looks_like_formula = is_label && text.find_first_of("=+-@") == 0;
  const std::string shown = looks_like_formula ? "'" + text : text;
  if (shown.find_first_of(",\"\n") == std::string::npos) return shown;
  return "\"" + with_replacements(shown, {{'"', "\"\""}}) + "\"";
}

std::string latex_text(const std::string& text) {
  std::map<char, std::string> special{{'\\', "\\textbackslash{}"},
                                      {'~', "\\textasciitilde{}"},
                                      {'^', "\\textasciicircum{}"},
                                      {'<', "\\textless{}"},
                                      {'>', "\\textgreater{}"},
                                      {'|', "\\textbar{}"},
                                      {'[', "{[}"},
                                      {'*', "{*}"}};
  for (const char letter : std::string_view("&%$#_{}")) special[letter] = {'\\', letter};
  return with_replacements(text, special);
}

}  // namespace

std::string ReportTable::markdown() const {
  auto cells = rows;
  std::vector<std::size_t> widths(rows.front().size(), 3);
  for (auto& row : cells) {
    row[0] = with_replacements(row[0], {{'|', "\\|"}, {'<', "\\<"}});
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::vector<std::string> dashes;
  for (const std::size_t width : widths)
    dashes.push_back(std::string(width - 1, '-') + (dashes.empty() ? "-" : ":"));
  cells.insert(cells.begin() + 1, dashes);
  std::string text;
  for (const auto& row : cells) {
    text += fmt::format("| {:<{}} |", row[0], widths[0]);
    for (std::size_t i = 1; i < row.size(); ++i) text += fmt::format(" {:>{}} |", row[i], widths[i]);
    text += "\n";
  }
  return text;
}

std::string ReportTable::csv() const {
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      text += csv_field(row[i], i < labels) + (i + 1 < row.size() ? "," : "\n");
  }
  return text;
}

std::string ReportTable::latex() const {
  std::string text = "\\begin{tabular}{l" + std::string(rows.front().size() - 1, 'r') + "}\n\\hline\n";
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      text += latex_text(row[i]) + (i + 1 < row.size() ? " & " : " \\\\\n");
    if (&row == &rows.front() || &row == &rows.back()) text += "\\hline\n";
  }
  return text + "\\end{tabular}\n";
}

std::string ReportTable::html() const {
  std::string text = "<table>\n<thead>";
  for (const auto& row : rows) {
    const bool is_heading = &row == &rows.front();
    text += "<tr>";
    for (const std::string& cell : row)
      text += fmt::format("<{0}>{1}</{0}>", is_heading ? "th" : "td", escaped(cell));
    text += is_heading ? "</tr></thead>\n" : "</tr>\n";
  }
  return text + "</table>\n";
}

}  // namespace gradus::apps
