#pragma once

// Opens token files. llm.c's start with 256 int32, [magic, version, count, 0...], and nanoGPT's have no header.

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <string>

#include "gradus/data/token_stream.hpp"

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
    const auto wide = static_cast<std::uint32_t>(id);
    if (width == 2) std::memcpy(next, &wide, 2);
    if (width == 4) std::memcpy(next, &wide, 4);
    next += width;
  }
  return bytes;
}

/// Whether the bytes, read as `Wide`, all have a small upper half, and mostly a larger lower half. A stream of
/// narrower ids does not have that pattern.
template <std::unsigned_integral Wide>
bool looks_like_ids_of(std::string_view bytes) {
  constexpr std::size_t kLowBits = sizeof(Wide) * 4;
  const std::size_t count = std::min<std::size_t>(bytes.size() / sizeof(Wide), 65536);
  if (bytes.size() % sizeof(Wide) != 0 || count < 16) return false;
  std::vector<Wide> ids(count);
  std::memcpy(ids.data(), bytes.data(), count * sizeof(Wide));
  const Wide top = std::ranges::max(ids) >> kLowBits;
  const auto is_larger = [&](Wide id) { return (id & ((Wide{1} << kLowBits) - 1)) > top; };
  return top < (sizeof(Wide) == 4 ? 16 : 1) && std::ranges::count_if(ids, is_larger) > std::ssize(ids) / 2;
}

inline void require_16_bit_ids(std::string_view bytes, const io::Path& path) {
  if (looks_like_ids_of<std::uint64_t>(bytes)) {
    reject_file(path, "its ids seem to have 64 bits; write them as uint16, or as uint32 and pass --token-bits 32");
  }
  if (looks_like_ids_of<std::uint32_t>(bytes)) {
    reject_file(path,
                "it has no header, and its ids seem to be uint32; if so pass --token-bits 32, and if not, 16");
  }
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

// What llm.c's format has no place for stands beside a token file, under its name, as a list of int64.
inline constexpr const char* kInnerSeparators = ".inner";  // See TokenStream.
inline constexpr const char* kExampleSizes = ".examples";  // For each example, its tokens in the prompt and in all
inline constexpr const char* kUnscored = ".unscored";      // See Examples.

inline io::Path sidecar_of(io::Path token_file, const char* extension) {
  return token_file.replace_extension(extension);
}

/// Empty if there is no such file.
inline std::vector<Index> read_sidecar(const io::Path& token_file, const char* extension) {
  const io::Path path = sidecar_of(token_file, extension);
  if (!exists(path)) return {};
  const MappedFile file(path);
  if (file.bytes().empty() || file.bytes().size() % sizeof(Index) != 0) reject_file(path, "the file is truncated");
  std::vector<Index> numbers(file.bytes().size() / sizeof(Index));
  std::memcpy(numbers.data(), file.bytes().data(), file.bytes().size());
  return numbers;
}

inline bool has_token_header(const io::Path& path) {
  return std::ranges::any_of(kTokenFormats, [&](const TokenFormat& format) {
    return MappedFile(path).bytes().starts_with(
        std::string_view(reinterpret_cast<const char*>(&format.magic), sizeof format.magic));
  });
}

}  // namespace detail

namespace data {

/// Maps a token file of llm.c or nanoGPT. `bits` is the size of an id in a file with no header: 16, 32, or 0 for 16
/// if the ids look like that.
inline TokenStream open_token_file(const io::Path& path, Index bits = 0) {
  require(bits == 0 || bits == 16 || bits == 32, "read", "a token id must have 16 or 32 bits; got {}", bits);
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
    TokenStream tokens(path.string(), {file, bytes.data() + detail::kTokenHeaderBytes, count, format.width});
    std::vector<Index> inner = detail::read_sidecar(path, detail::kInnerSeparators);
    if (!std::ranges::is_sorted(inner) || (!inner.empty() && (inner.front() < 0 || inner.back() >= count)))
      detail::reject_file(detail::sidecar_of(path, detail::kInnerSeparators), "it does not belong to these tokens");
    tokens.set_inner_separators(std::move(inner));
    return tokens;
  }
  const Index width = bits == 32 ? 4 : 2;
  if (std::ssize(bytes) % width != 0) {
    detail::reject_file(path, "the file is truncated or holds no tokens: {} bytes are not whole {}-bit ids",
                        bytes.size(), 8 * width);
  }
  if (bits == 0) detail::require_16_bit_ids(bytes, path);
  return {path.string(), {file, bytes.data(), std::ssize(bytes) / width, width}};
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
