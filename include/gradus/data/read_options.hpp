#pragma once

// The options for reading text and token files.

#include <functional>
#include <optional>
#include <string>

#include "gradus/core/function_ref.hpp"
#include "gradus/data/corpus/file_names.hpp"
#include "gradus/data/tokenizer.hpp"

namespace gradus::data {

/// Takes a row's text, and the share of the file that has been read.
using RowConsumer = detail::FunctionRef<std::string_view, double>;

/// A file's format. Without one it is text, and is refused if it starts like JSON.
using FormatOf = std::function<std::optional<Format>(const io::Path&)>;

struct ReadOptions {
  std::optional<Tokenizer> tokenizer = Tokenizer::bytes();  ///< Token files need none.
  std::string encoding = "UTF-8";
  std::string text_field = "text";  ///< The field of JSON, or the column of CSV or Parquet
  /// The apps supply this if they were built with Apache Arrow.
  std::function<void(const io::Path&, const std::string& column, RowConsumer)> read_parquet{};
  /// Gets the bytes read and the bytes in all, as the files are stored. It may throw to stop.
  std::function<void(Index done, Index total)> on_progress{};
  bool detects_json = false;  ///< A file of any name is read as JSON if it starts like it.
  bool allows_nul = false;    ///< NUL bytes in a text file mostly mean that it is UTF-16, or no text.
  Index token_bits = 0;       ///< Of token files with no header: 16 or 32. With 0 it is 16, if they look like that.
  /// Called for each group of text files, with the number of documents and how many of those were records.
  std::function<void(Index documents, Index records)> on_read{};
  FormatOf format_of = detail::format_by_name;
};

}  // namespace gradus::data
