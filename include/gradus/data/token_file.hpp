#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>

#include "gradus/data/token_stream.hpp"

// llm.c's token files start with 256 int32, [magic, version, count, 0...]. nanoGPT's are uint16 with no header.

namespace gradus {

namespace detail {

struct TokenFormat {
  std::int32_t magic, version;
  Index width;
};

inline constexpr std::array<TokenFormat, 2> kTokenFormats{{{20240520, 1, 2}, {20240801, 7, 4}}};
inline constexpr Index kTokenHeaderBytes = 1024;

/// The narrowest format that holds every id.
inline TokenFormat token_format(Index vocab) { return kTokenFormats[vocab <= 65536 ? 0 : 1]; }

template <std::integral Id>
std::string packed_ids(std::span<const Id> ids, Index width) {
  std::string bytes(ids.size() * static_cast<std::size_t>(width), '\0');
  char* next = bytes.data();
  for (const Id id : ids) {
    width == 2 ? std::memcpy(next, &id, 2) : std::memcpy(next, &id, 4);
    next += width;
  }
  return bytes;
}

/// Collects ids in a temporary file, so that a corpus never has to fit in memory.
class TokenSpool {
 public:
  explicit TokenSpool(Index vocab) : width_(token_format(vocab).width) {}

  Index size() const { return size_; }

  template <std::integral Id>
  void append(std::span<const Id> ids) {
    file_.write(packed_ids(ids, width_));
    size_ += std::ssize(ids);
  }

  data::TokenStream finish(const std::string& name) const {
    const auto mapped = std::make_shared<const MappedFile>(file_);
    return {name, {mapped, mapped->bytes().data(), size_, width_}};
  }

 private:
  File file_ = File::temporary();
  Index width_, size_ = 0;
};

}  // namespace detail

namespace data {

/// Maps a token file of llm.c or nanoGPT.
inline TokenStream open_token_file(const io::Path& path) {
  const auto file = std::make_shared<const detail::MappedFile>(path);
  file->reject_lfs_pointer();
  const std::string_view bytes = file->bytes();
  if (bytes.empty()) detail::reject_file(path, "the file is empty: it has 0 tokens");
  if (bytes.starts_with("\x93NUMPY"))
    detail::reject_file(path, "this is a .npy file; write the ids with ndarray.tofile");

  std::array<std::int32_t, 3> header{};
  std::memcpy(header.data(), bytes.data(), std::min(sizeof header, bytes.size()));
  for (const detail::TokenFormat& format : detail::kTokenFormats) {
    if (header[0] != format.magic) continue;
    const Index count = header[2], expected = detail::kTokenHeaderBytes + count * format.width;
    if (count < 0 || std::ssize(bytes) != expected) {
      detail::reject_file(
          path, "the file is truncated or damaged: its header promises {} tokens in {} bytes, and it has {}", count,
          expected, bytes.size());
    }
    if (header[1] != format.version)
      detail::reject_file(path, "version {} of llm.c's format is not supported", header[1]);
    return {path.string(), {file, bytes.data() + detail::kTokenHeaderBytes, count, format.width}};
  }
  if (bytes.size() % 2 != 0) {
    detail::reject_file(path, "the file is truncated or holds no tokens: {} bytes are not whole 16-bit ids",
                        bytes.size());
  }
  return {path.string(), {file, bytes.data(), std::ssize(bytes) / 2, 2}};
}

/// Ids from memory, as a stream.
inline TokenStream as_token_stream(std::span<const Index> ids, const std::string& name = "the data") {
  constexpr Index kIds = Index{1} << 32;
  for (const Index id : ids) require(id >= 0 && id < kIds, "tokens", "an id must be in [0, 2^32); got {}", id);
  detail::TokenSpool spool(kIds);
  spool.append(ids);
  return spool.finish(name);
}

}  // namespace data

}  // namespace gradus
