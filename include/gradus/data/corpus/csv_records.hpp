#pragma once

// Turns the rows of CSV or TSV into JSON records as they arrive. It needs libcsv: define GRADUS_WITH_CSV.

#ifdef GRADUS_WITH_CSV
#include <csv.h>
#endif

#include <algorithm>
#include <string>
#include <vector>

#include "gradus/data/corpus/json_records.hpp"
#include "gradus/io/json.hpp"

namespace gradus::detail {

#ifdef GRADUS_WITH_CSV

/// libcsv, with its rows as values.
class CsvParser {
 public:
  using Row = std::vector<std::string>;

  explicit CsvParser(char delimiter) {
    csv_init(&parser_, kStrict);
    csv_set_delim(&parser_, static_cast<unsigned char>(delimiter));
    csv_set_space_func(&parser_, [](unsigned char /*letter*/) { return 0; });  // Spaces are part of the text.
    csv_set_blk_size(&parser_, 1 << 16);
  }
  CsvParser(const CsvParser&) = delete;
  CsvParser& operator=(const CsvParser&) = delete;
  ~CsvParser() { csv_free(&parser_); }

  /// False if a quoted cell is malformed. A quote inside a cell that does not start with one is text, as in 5"
  /// disk.
  bool push(std::string_view text) {
    while (true) {
      text.remove_prefix(csv_parse(&parser_, text.data(), text.size(), end_cell, end_row, this));
      if (text.empty() || parser_.quoted != 0) return text.empty();
      csv_set_opts(&parser_, CSV_REPALL_NL);
      csv_parse(&parser_, text.data(), 1, end_cell, end_row, this);
      csv_set_opts(&parser_, kStrict);
      text.remove_prefix(1);
    }
  }

  bool finish() { return csv_fini(&parser_, end_cell, end_row, this) == 0; }
  std::size_t unfinished_bytes() const { return row_bytes_ + parser_.entry_pos; }

  std::vector<Row> rows;  // The caller takes them.

 private:
  static constexpr unsigned char kStrict = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL;

  static void end_cell(void* text, std::size_t size, void* self) {
    auto& parser = *static_cast<CsvParser*>(self);
    parser.row_.emplace_back(size == 0 ? "" : static_cast<const char*>(text), size);
    parser.row_bytes_ += size + sizeof(std::string);
  }
  static void end_row(int /*letter*/, void* self) {
    auto& parser = *static_cast<CsvParser*>(self);
    parser.rows.push_back(std::exchange(parser.row_, {}));
    parser.row_bytes_ = 0;
  }

  csv_parser parser_{};
  Row row_;
  std::size_t row_bytes_ = 0;
};

/// The header is the first row that has one of the wanted columns, so a title may stand above it. It also shows the
/// delimiter.
class CsvRecords {
 public:
  CsvRecords(const io::Path& file, std::vector<std::string> wanted, JsonRecords::Emit emit)
      : file_(file), wanted_(std::move(wanted)), emit_(emit) {}

  void push(std::string_view piece) {
    if (piece.find('\0') != std::string_view::npos)
      reject_file(file_, "it has NUL bytes; if it is UTF-16, say so with --encoding utf-16le or utf-16be");
    if (parser_) return take_rows(parser_->push(piece));
    if ((start_ += piece).size() >= kHeaderBytes) find_header();
  }

  void finish() {
    if (!parser_) find_header();
    take_rows(parser_->finish());
  }

 private:
  using Row = CsvParser::Row;
  static constexpr std::size_t kHeaderBytes = 1 << 16, kHeaderRows = 20;

  /// Case and the spaces around a name do not count, unless the row also has the exact name.
  Row names_in(Row row) const {
    const auto plain = [](std::string name) {
      name.erase(name.find_last_not_of(' ') + 1).erase(0, name.find_first_not_of(' '));
      for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      return name;
    };
    for (const std::string& name : wanted_) {
      if (std::ranges::count(row, name) == 0)
        std::ranges::replace_if(
            row, [&](const std::string& cell) { return plain(cell) == plain(name); }, name);
    }
    return row;
  }

  void find_header() {
    char delimiter = ',';
    for (const char candidate : {',', '\t', ';', '|'}) {
      CsvParser trial(candidate);
      if (trial.push(start_)) trial.finish();
      for (std::size_t row = 0; row < std::min({trial.rows.size(), header_row_ + 1, kHeaderRows}); ++row) {
        const Row names = names_in(trial.rows[row]);
        const bool is_header = std::ranges::find_first_of(names, wanted_) != names.end();
        if (!is_header || (row == header_row_ && names.size() <= names_.size())) continue;
        std::tie(header_row_, names_, delimiter) = std::tuple(row, names, candidate);
      }
    }
    if (names_.empty()) {
      reject_file(file_,
                  "there is no column '{}'; choose one with --text-field, or read it whole with --format text. It "
                  "starts with: {:.200}",
                  wanted_.front(), start_.substr(0, start_.find('\n')));
    }
    for (const std::string& name : wanted_) {
      if (std::ranges::count(names_, name) > 1) reject_file(file_, "two columns are called '{}'", name);
    }
    parser_.emplace(names_.size() == 1 ? '\0' : delimiter);  // In a single column, a comma need not be quoted.
    take_rows(parser_->push(std::exchange(start_, {})));
  }

  static bool is_blank(const std::string& cell) { return cell.find_first_not_of(" \t") == std::string::npos; }

  void take_rows(bool is_well_formed) {
    for (Row& row : std::exchange(parser_->rows, {})) {
      while (!row.empty() && row.back().empty()) row.pop_back();
      if (rows_++ <= header_row_ || std::ranges::all_of(row, is_blank)) continue;
      if (row.size() > names_.size())
        reject_file(file_,
                    "row {} has {} cells, and the header {}; put quotes around a cell that holds the delimiter",
                    rows_, row.size(), names_.size());
      row.resize(names_.size());
      Json record;
      for (std::size_t i = 0; i < row.size(); ++i) record[names_[i]] = std::move(row[i]);
      std::string text = record.dump();
      emit_(text, static_cast<Index>(rows_), "row");
    }
    if (!is_well_formed)
      reject_file(file_, "row {}: a cell that starts with a quote must end with one, and double those inside it",
                  rows_ + 1);
    if (parser_->unfinished_bytes() > kMaxUncutBytes)
      reject_file(file_, "row {} is longer than the limit of 32 MB", rows_ + 1);
  }

  const io::Path& file_;
  Row wanted_, names_;
  JsonRecords::Emit emit_;
  std::string start_;  // Held back until the header is known
  std::optional<CsvParser> parser_;
  std::size_t header_row_ = kHeaderRows, rows_ = 0;
};

#else

struct CsvRecords {
  CsvRecords(const io::Path& file, const std::vector<std::string>& /*wanted*/, JsonRecords::Emit /*emit*/) {
    reject_file(file, "this build reads no CSV; install libcsv (libcsv-dev on Debian) and run CMake again");
  }
  static void push(std::string_view /*piece*/) {}
  static void finish() {}
};

#endif

}  // namespace gradus::detail
