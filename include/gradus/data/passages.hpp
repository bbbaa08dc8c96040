#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gradus/data/read_options.hpp"
#include "gradus/data/sources.hpp"
#include "gradus/data/text_reader.hpp"

// Cuts files into passages that can be tokenized apart from each other.

namespace gradus::detail {

inline constexpr std::size_t kPassageBytes = std::size_t{1} << 17, kMaxUncutBytes = 32'000'000;

/// A document or a part of one.
struct Passage {
  std::string text;
  const io::Path* file;
  bool starts_document;
  Index record = 0;      // The line or the row, from 1; 0 in a text file
  bool is_json = false;  // The text is still a line of JSON.

  std::string place() const {
    return record == 0 ? file->string()
                       : fmt::format("{}, {} {}", file->string(), is_json ? "line" : "row", record);
  }

  /// Replaces a line of JSON with one of its fields.
  void take_field(const std::string& field) {
    const io::Path blamed = place();
    text = with_json(text, blamed, [&](const Json& object) {
      const auto value = object.find(field);
      if (value == object.end()) {
        std::string names;
        for (const auto& item : object.items()) names += (names.empty() ? "" : ", ") + item.key();
        reject_file(blamed, "there is no field '{}'; choose one with --text-field from: {:.200}", field, names);
      }
      if (!value->is_string()) reject_file(blamed, "'{}' must be a string; got {}", field, value->type_name());
      return value->get<std::string>();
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
    const TextKind kind = text_kind(file);
    if (kind == TextKind::kParquet) return read_rows(file, consume);
    ByteReader bytes(file);
    const auto size = static_cast<double>(std::max<Index>(stored_size(file), 1));
    const auto emit = [&](Passage passage) {
      consume(passage, std::min(1.0, static_cast<double>(bytes.position()) / size));
    };
    kind == TextKind::kJsonLines ? read_lines(file, bytes, emit) : read_plain(file, bytes, emit);
  }

 private:
  void read_plain(const io::Path& file, ByteReader& bytes, const std::invocable<Passage> auto& emit) {
    constexpr std::size_t kTail = 4096;
    std::string pending;
    bool is_first = true;
    decode_stream(bytes, file, options_.encoding, [&](std::string_view piece) {
      pending += piece;
      if (pending.size() < kPassageBytes) return;
      std::size_t cut = cutter_.safe_cut(pending, pending.size() - kTail);
      if (cut == 0)
        cut = cutter_.safe_cut(pending, pending.size() - std::min(pending.size(), piece.size() + kTail));
      if (cut > 0) {
        emit(Passage{pending.substr(0, cut), &file, std::exchange(is_first, false)});
        pending.erase(0, cut);
      } else if (pending.size() > kMaxUncutBytes) {
        reject_file(file, "this tokenizer finds no place to cut 32 MB of the text; split it into documents");
      }
    });
    emit(Passage{std::move(pending), &file, is_first});
  }

  void read_lines(const io::Path& file, ByteReader& bytes, const std::invocable<Passage> auto& emit) const {
    std::string line;
    Index number = 1;
    const auto end_line = [&] {
      if (line.find_first_not_of(" \t") != std::string::npos)
        emit(Passage{std::move(line), &file, true, number, true});
      line.clear();
      ++number;
    };
    decode_stream(bytes, file, options_.encoding, [&](std::string_view piece) {
      while (!piece.empty()) {
        const std::size_t end = piece.find('\n');
        line += piece.substr(0, end);
        if (line.size() > kMaxUncutBytes) reject_file(file, "line {} is longer than the limit of 32 MB", number);
        if (end == std::string_view::npos) return;
        end_line();
        piece.remove_prefix(end + 1);
      }
    });
    end_line();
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
      Passage passage{std::string(text), &file, true, row};
      consume(passage, share);
    });
  }

  const data::ReadOptions& options_;
  Encoder cutter_;
};

}  // namespace gradus::detail
