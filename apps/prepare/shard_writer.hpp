#pragma once

// Writes token ids to shard files.

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gradus/data/token_file.hpp"
#include "gradus/io/atomic_file.hpp"

namespace gradus::detail {

/// An empty list needs no file.
inline void write_sidecar(const io::Path& token_file, const char* extension, std::span<const Index> numbers) {
  if (!numbers.empty())
    io::write_file(sidecar_of(token_file, extension),
                   {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()});
}

/// Writes ids as PREFIX_000000.bin, PREFIX_000001.bin, ... in llm.c's format.
class ShardWriter {
 public:
  ShardWriter(io::Path folder, std::string prefix, Index vocab, Index shard_tokens, Index first_number = 0)
      : folder_(std::move(folder)),
        prefix_(std::move(prefix)),
        format_(token_format(vocab)),
        shard_tokens_(shard_tokens),
        first_number_(first_number) {}

  template <std::integral Id>
  void append(std::span<const Id> ids) {
    while (!ids.empty()) {
      if (size_ % shard_tokens_ == 0) {
        file_ = File::for_writing(path(size_ / shard_tokens_), O_TRUNC);
        file_->write(std::string(kTokenHeaderBytes, '\0'));
      }
      const auto part =
          ids.first(std::min(ids.size(), static_cast<std::size_t>(shard_tokens_ - size_ % shard_tokens_)));
      file_->write(packed_ids(part, format_.width));
      size_ += std::ssize(part);
      ids = ids.subspan(part.size());
    }
  }

  /// Moves the last `count` ids to another writer.
  void move_tail(Index count, ShardWriter& other) {
    std::vector<Index> ids;
    for (Index first = size_ - count; first < size_; first += std::ssize(ids)) {
      const Index shard = first / shard_tokens_, offset = first % shard_tokens_;
      const MappedFile file(path(shard));
      const TokenRun run{nullptr, file.bytes().data() + kTokenHeaderBytes, tokens_in(shard), format_.width};
      ids.resize(static_cast<std::size_t>(std::min<Index>(run.count - offset, 1 << 20)));
      for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = run[offset + static_cast<Index>(i)];
      other.append<Index>(ids);
    }
    const Index shards_before = shards();
    size_ -= count;
    for (Index shard = shards(); shard < shards_before; ++shard) std::filesystem::remove(path(shard));
  }

  /// Writes the headers, and returns the files' names.
  std::vector<std::string> finish(std::span<const Index> inner_separators = {}) const {
    std::vector<std::string> names;
    for (Index shard = 0; shard < shards(); ++shard) {
      const File file = File::for_writing(path(shard), 0);
      const std::array header{format_.magic, format_.version, static_cast<std::int32_t>(tokens_in(shard))};
      file.write({reinterpret_cast<const char*>(header.data()), sizeof header});
      if (ftruncate(file.descriptor(), kTokenHeaderBytes + header[2] * format_.width) != 0)
        fail_to_write(file.path());
      file.sync();
      write_sidecar(file.path(), kInnerSeparators,
                    positions_within(inner_separators, shard * shard_tokens_, (shard + 1) * shard_tokens_));
      names.push_back(file.path().filename().string());
    }
    return names;
  }

 private:
  io::Path path(Index shard) const { return folder_ / fmt::format("{}_{:06}.bin", prefix_, first_number_ + shard); }
  Index shards() const { return ceil_div(size_, shard_tokens_); }
  Index tokens_in(Index shard) const { return std::min(shard_tokens_, size_ - shard * shard_tokens_); }

  io::Path folder_;
  std::string prefix_;
  TokenFormat format_;
  Index shard_tokens_, first_number_, size_ = 0;
  std::optional<File> file_;
};

}  // namespace gradus::detail
