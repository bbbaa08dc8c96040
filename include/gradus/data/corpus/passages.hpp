#pragma once

// Cuts files into passages that can be tokenized apart from each other.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gradus/data/corpus/records.hpp"
#include "gradus/data/read_options.hpp"
#include "gradus/data/sources.hpp"

namespace gradus::detail {

inline constexpr std::size_t kPassageBytes = std::size_t{1} << 17;

/// A document or a part of one.
struct Passage {
  std::string text;
  const io::Path* file;
  bool starts_document;
  Index record = 0;         // From 1; 0 in a text file
  const char* unit = "";    // What `record` counts
  bool is_json = false;     // The text is still a JSON object.
  Index number = 0;         // Among the passages of all files, from 0
  std::size_t ids_end = 0;  // Of its ids, among those of its chunk

  std::string place() const {
    return record == 0 ? file->string() : fmt::format("{}, {} {}", file->string(), unit, record);
  }

  /// Replaces a JSON object with one of its fields.
  void take_field(const std::string& field) {
    const io::Path location = place();
    with_record(std::exchange(text, {}), location, [&](const Json& object) {
      const bool is_example = object.contains("prompt") && object.contains("completion");
      const char* advice = is_example ? "prompts and completions cannot be mixed with text, and --prompt-field "
                                        "prompt asks for them. The fields are"
                                      : "choose one with --text-field from";
      text = text_of(field_of(object, field, location, advice), field, location);
    });
  }
};

class PassageReader {
 public:
  /// It may take the passage, and also gets the share of the file that has been read.
  using Consume = FunctionRef<Passage&, double>;

  PassageReader(const data::ReadOptions& options, const data::Tokenizer& tokenizer)
      : options_(options), cutter_(TokenizerInternals::model(tokenizer), 1) {}

  void read(const io::Path& file, Consume consume) {
    const std::optional<data::Format> format = options_.format_of(file);
    if (format == data::Format::kParquet) return read_rows(file, consume);
    ByteReader bytes(file);
    const auto size = static_cast<double>(std::max<Index>(stored_size(file), 1));
    const auto emit = [&](Passage passage) {
      consume(passage, std::min(1.0, static_cast<double>(bytes.position()) / size));
    };
    const auto emit_record = [&](std::string& text, Index number, const char* unit) {
      emit(Passage{std::move(text), &file, true, number, unit, true});
    };

    if (format == data::Format::kCsv) {
      CsvRecords rows(file, {options_.text_field}, emit_record);
      decode_stream(bytes, file, options_.encoding, [&](std::string_view piece) { rows.push(piece); });
      return rows.finish();
    }

    JsonRecords records(file, emit_record);
    PlainText plain{file};
    std::optional<bool> is_json;
    std::string start;  // What is held back until it shows the file's form
    const auto take = [&](std::string_view piece) {
      if (!is_json) {
        const bool looks_so = JsonRecords::starts_like_json(piece);
        is_json = format == data::Format::kJson || (options_.detects_json && looks_so);
        if (looks_so && !*is_json && !format)
          reject_file(
              file,
              "it starts like JSON, and its name does not say what it is; pass --format jsonl or --format text");
      }
      if (*is_json) return records.push(piece);
      add_plain(plain, piece, emit);
    };
    decode_stream(bytes, file, options_.encoding, [&](std::string_view piece) {
      if (is_json) return take(piece);
      start += piece;
      if (start.size() >= kTail) take(start);
    });
    if (!is_json) take(start);
    if (*is_json) return records.finish();
    emit(Passage{std::move(plain.pending), &file, plain.is_first});
  }

 private:
  static constexpr std::size_t kTail = 4096;

  struct PlainText {
    const io::Path& file;
    std::string pending{};
    bool is_first = true;
  };

  void add_plain(PlainText& text, std::string_view piece, const std::invocable<Passage> auto& emit) {
    if (!options_.allows_nul && piece.find('\0') != std::string_view::npos) {
      reject_file(text.file,
                  "it has NUL bytes, so it is not text in {}; if it is UTF-16, say so with --encoding utf-16le or "
                  "utf-16be",
                  options_.encoding);
    }
    std::string& pending = text.pending += piece;
    if (pending.size() < kPassageBytes) return;
    std::size_t cut = cutter_.safe_cut(pending, pending.size() - kTail);
    if (cut == 0) cut = cutter_.safe_cut(pending, pending.size() - std::min(pending.size(), piece.size() + kTail));
    if (cut > 0) {
      emit(Passage{pending.substr(0, cut), &text.file, std::exchange(text.is_first, false)});
      pending.erase(0, cut);
    } else if (pending.size() > kMaxUncutBytes) {
      reject_file(text.file, "this tokenizer finds no place to cut 32 MB of the text; split it into documents");
    }
  }

  void read_rows(const io::Path& file, Consume consume) const {
    if (!options_.read_parquet) {
      reject_file(file, "this program has no Parquet reader; turn the file into tokens with `prepare`");
    }
    Index row = 0;
    options_.read_parquet(file, options_.text_field, [&](std::string_view text, double share) {
      ++row;
      if (text.size() > kMaxUncutBytes) reject_file(file, "row {} is longer than the limit of 32 MB", row);
      if (valid_utf8_length(text) < text.size()) reject_file(file, "row {} is not valid UTF-8", row);
      Passage passage{std::string(text), &file, true, row, "row"};
      consume(passage, share);
    });
  }

  const data::ReadOptions& options_;
  Encoder cutter_;
};

}  // namespace gradus::detail
