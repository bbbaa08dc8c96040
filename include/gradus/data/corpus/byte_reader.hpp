#pragma once

// A file's bytes in pieces, decompressed if its name says so.

#ifdef GRADUS_WITH_ZLIB
#include <zlib.h>
#endif
#ifdef GRADUS_WITH_ZSTD
#include <zstd.h>
#endif

#include <algorithm>
#include <cctype>
#include <memory>
#include <string>
#include <string_view>

#include "gradus/core/function_ref.hpp"
#include "gradus/io/file.hpp"

namespace gradus::detail {

inline std::string lowercase_extension(const io::Path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

inline bool is_gzip(const io::Path& path) {
  return lowercase_extension(path) == ".gz" || lowercase_extension(path) == ".dz";
}

inline bool is_zstd(const io::Path& path) {
  return lowercase_extension(path) == ".zst" || lowercase_extension(path) == ".zstd";
}

class ByteReader {
 public:
  explicit ByteReader(const io::Path& path) : file_(File::for_reading(path)) {}

  /// How far into the file, as it is stored, reading has come.
  Index position() const { return position_; }

  /// No piece is empty.
  void stream(FunctionRef<std::string_view> consume) {
    if (is_gzip(file_.path())) return stream_gzip(consume);
    if (is_zstd(file_.path())) return stream_zstd(consume);
    for (std::size_t count = 0; (count = refill()) > 0;) consume({input_.data(), count});
  }

 private:
  static constexpr std::size_t kPiece = std::size_t{1} << 16;

  std::size_t refill() {
    const std::size_t count = file_.read(input_.data(), input_.size());
    position_ += static_cast<Index>(count);
    return count;
  }

  [[noreturn]] void reject_missing(const char* library, const char* package) const {
    reject_file(file_.path(), "reading it needs {}, and this build has none; install {} and run CMake again",
                library, package);
  }

  void stream_gzip([[maybe_unused]] FunctionRef<std::string_view> consume) {
#ifdef GRADUS_WITH_ZLIB
    z_stream state{};
    if (inflateInit2(&state, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
    const std::unique_ptr<z_stream, int (*)(z_stream*)> release(&state, inflateEnd);
    std::string output(kPiece, '\0');
    int status = Z_OK;
    while ((state.avail_in = static_cast<uInt>(refill())) > 0) {
      state.next_in = reinterpret_cast<Bytef*>(input_.data());
      do {
        if (status == Z_STREAM_END) inflateReset(&state);  // Another member follows.
        state.next_out = reinterpret_cast<Bytef*>(output.data());
        state.avail_out = kPiece;
        status = inflate(&state, Z_NO_FLUSH);
        if (status < 0 && status != Z_BUF_ERROR) {
          reject_file(file_.path(), "the file is damaged or not gzip: {}", state.msg ? state.msg : zError(status));
        }
        if (state.avail_out < kPiece) consume({output.data(), kPiece - state.avail_out});
      } while (state.avail_in > 0 || (state.avail_out == 0 && status != Z_STREAM_END));
    }
    if (status != Z_STREAM_END) reject_file(file_.path(), "the file is truncated: its gzip data has no end");
#else
    reject_missing("zlib", "zlib1g-dev");
#endif
  }

  void stream_zstd([[maybe_unused]] FunctionRef<std::string_view> consume) {
#ifdef GRADUS_WITH_ZSTD
    const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> state(ZSTD_createDCtx(), ZSTD_freeDCtx);
    if (!state) throw std::bad_alloc();
    std::string output(kPiece, '\0');
    std::size_t wanted = 1;
    for (ZSTD_inBuffer from{input_.data(), 0, 0}; (from.size = refill()) > 0; from.pos = 0) {
      for (ZSTD_outBuffer to{output.data(), kPiece, 0}; from.pos < from.size || (to.pos == kPiece && wanted > 0);) {
        to.pos = 0;
        wanted = ZSTD_decompressStream(state.get(), &to, &from);
        if (ZSTD_isError(wanted) != 0) {
          reject_file(file_.path(), "zstd cannot read the file: {}", ZSTD_getErrorName(wanted));
        }
        if (to.pos > 0) consume({output.data(), to.pos});
      }
    }
    if (wanted > 0) reject_file(file_.path(), "the file is truncated: its zstd data has no end");
#else
    reject_missing("zstd", "libzstd-dev");
#endif
  }

  File file_;
  std::string input_ = std::string(kPiece, '\0');
  Index position_ = 0;
};

}  // namespace gradus::detail
