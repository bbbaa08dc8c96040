#pragma once

// Reads text files in any encoding as UTF-8.

#include <iconv.h>

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>

#include "gradus/core/function_ref.hpp"
#include "gradus/data/corpus/byte_reader.hpp"
#include "gradus/data/utf8.hpp"

namespace gradus {

namespace detail {

/// Decodes a file that arrives in pieces to UTF-8, without a byte-order mark and with LF for every line end.
class TextDecoder {
 public:
  TextDecoder(io::Path path, const std::string& encoding)
      : path_(std::move(path)), encoding_(encoding), converter_(iconv_open("UTF-8", encoding.c_str())) {
    // An empty name would mean the locale's encoding.
    require(reinterpret_cast<std::intptr_t>(converter_) != -1 && !encoding.empty(), "read",
            "there is no encoding called '{}'; `iconv -l` lists those that --encoding takes", encoding);
  }
  TextDecoder(const TextDecoder&) = delete;
  TextDecoder& operator=(const TextDecoder&) = delete;
  ~TextDecoder() { iconv_close(converter_); }

  /// Whole characters. An empty piece marks the end.
  std::string push(std::string_view piece) {
    input_ += piece;
    output_.resize(std::max(output_.size(), 4 * input_.size() + 16));
    char *from = input_.data(), *to = output_.data();
    std::size_t unread = input_.size(), room = output_.size();
    const bool stopped = iconv(converter_, &from, &unread, &to, &room) == static_cast<std::size_t>(-1);
    const bool is_invalid = stopped && (errno == EILSEQ || piece.empty());
    if (piece.empty()) iconv(converter_, nullptr, nullptr, &to, &room);  // Some encodings hold back a character.
    std::string text(output_.data(), to);
    const std::size_t valid = valid_utf8_length(text);  // glibc lets numbers past U+10FFFF through.
    const bool is_beyond_unicode = valid < text.size();
    text.resize(valid);
    normalise(text);
    if (is_beyond_unicode) reject_file(path_, "line {} is not valid {}; check --encoding", line_, encoding_);
    offset_ += input_.size() - unread;
    if (is_invalid) {
      reject_file(path_,
                  "line {} is not valid {} (byte 0x{:02X} at offset {}); if the file is text, name its encoding "
                  "with --encoding, such as windows-1252 or utf-16",
                  line_, encoding_, static_cast<unsigned char>(*from), offset_);
    }
    input_.erase(0, input_.size() - unread);
    return text;
  }

 private:
  void normalise(std::string& text) {
    if (!text.empty() && std::exchange(is_at_start_, false) && text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    if (follows_cr_ || text.find('\r') != std::string::npos) unify_line_ends(text);
    for (std::size_t at = 0; (at = text.find('\n', at)) != std::string::npos; ++at) ++line_;
  }

  void unify_line_ends(std::string& text) {
    std::size_t kept = 0;
    for (const char letter : text) {
      const bool ends_crlf = std::exchange(follows_cr_, letter == '\r') && letter == '\n';
      if (!ends_crlf) text[kept++] = letter == '\r' ? '\n' : letter;
    }
    text.resize(kept);
  }

  io::Path path_;
  std::string encoding_;
  iconv_t converter_;
  std::string input_, output_;
  std::size_t offset_ = 0;
  Index line_ = 1;
  bool is_at_start_ = true, follows_cr_ = false;
};

inline void decode_stream(ByteReader& bytes, const io::Path& path, const std::string& encoding,
                          FunctionRef<std::string_view> consume) {
  TextDecoder decoder(path, encoding);
  const auto decode = [&](std::string_view piece) {
    if (const std::string text = decoder.push(piece); !text.empty()) consume(text);
  };
  bytes.stream(decode);
  decode({});
}

}  // namespace detail

namespace data {

/// Hands a text file to `consume` as UTF-8, in pieces that end on whole characters. A leading byte-order mark is
/// dropped, and CRLF and CR become LF. A .gz or .zst file is decompressed.
inline void stream_text(const io::Path& path, const std::string& encoding,
                        detail::FunctionRef<std::string_view> consume) {
  detail::ByteReader bytes(path);
  detail::decode_stream(bytes, path, encoding, consume);
}

/// A whole text file of at most `limit` bytes.
inline std::string read_text(const io::Path& path, const std::string& encoding = "UTF-8",
                             std::size_t limit = 100'000'000) {
  std::string text;
  stream_text(path, encoding, [&](std::string_view piece) {
    text += piece;
    if (text.size() > limit) detail::reject_file(path, "this file may have at most {} bytes", limit);
  });
  return text;
}

}  // namespace data

}  // namespace gradus
