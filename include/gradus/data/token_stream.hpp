#pragma once

// TokenStream: token ids in memory-mapped files.

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gradus/io/checksum.hpp"
#include "gradus/io/file.hpp"

namespace gradus {

namespace detail {

/// Ids of 2 or 4 bytes each, in a mapped file.
struct TokenRun {
  std::shared_ptr<const MappedFile> file;
  const char* data;
  Index count, width;

  TokenRun part(Index first, Index size) const { return {file, data + first * width, size, width}; }

  Index operator[](Index position) const {
    std::uint32_t id = 0;
    if (width == 2) {
      std::memcpy(&id, data + position * 2, 2);
    } else {
      std::memcpy(&id, data + position * 4, 4);
    }
    return id;
  }
};

/// Those of the sorted positions that lie in [first, last), counted from `first`.
inline std::vector<Index> positions_within(std::span<const Index> positions, Index first, Index last) {
  std::vector<Index> part(std::ranges::lower_bound(positions, first), std::ranges::lower_bound(positions, last));
  for (Index& position : part) position -= first;
  return part;
}

inline Index default_validation_size(Index tokens) { return std::min(tokens - tokens * 9 / 10, Index{1} << 20); }

}  // namespace detail

namespace data {

/// A sequence of token ids that stays on disk, so it may be larger than memory. Copies are cheap.
class TokenStream {
 public:
  TokenStream() = default;
  /// `name` says in messages where the tokens came from.
  TokenStream(std::string name, detail::TokenRun run)
      : name_(std::move(name)), size_(run.count), runs_{std::move(run)} {}

  const std::string& name() const { return name_; }
  Index size() const { return size_; }

  /// The sorted positions of the separator tokens that lie inside a document and do not begin one, as the end of
  /// each turn of a chat does.
  std::span<const Index> inner_separators() const { return *inner_separators_; }
  void set_inner_separators(std::vector<Index> positions) {
    inner_separators_ = std::make_shared<const std::vector<Index>>(std::move(positions));
  }

  void append(const TokenStream& other) {
    if (!other.inner_separators().empty()) {
      std::vector<Index> positions = *inner_separators_;
      for (const Index position : other.inner_separators()) positions.push_back(size_ + position);
      set_inner_separators(std::move(positions));
    }
    if (runs_.size() == 1) name_ += " and the rest";
    if (runs_.empty()) name_ = other.name_;
    size_ += other.size_;
    runs_.insert(runs_.end(), other.runs_.begin(), other.runs_.end());
  }

  /// The tokens [first, last).
  TokenStream slice(Index first, Index last) const {
    TokenStream part;
    part.name_ = name_;
    part.size_ = last - first;
    for_each_run(first, last - first, [&](const detail::TokenRun& run) { part.runs_.push_back(run); });
    part.set_inner_separators(detail::positions_within(inner_separators(), first, last));
    return part;
  }

  /// Fills `ids` with the tokens from `first` on.
  void read(Index first, std::span<Index> ids) const {
    auto next = ids.begin();
    for_each_run(first, std::ssize(ids), [&](const detail::TokenRun& run) {
      for (Index i = 0; i < run.count; ++i) *next++ = run[i];
    });
  }

  /// Reads every token once. Throws if one is outside the vocabulary, and returns a fingerprint of them all.
  std::string verify(Index vocab) const {
    constexpr Index kPiece = Index{1} << 22;
    detail::Checksum sum;
    for (const detail::TokenRun& run : runs_) {
      for (Index first = 0; first < run.count; first += kPiece) {
        const detail::TokenRun piece = run.part(first, std::min(kPiece, run.count - first));
        for (Index i = 0; i < piece.count; ++i) {
          if (piece[i] < vocab) continue;
          detail::reject_file(run.file->path(),
                              "it holds the token id {}, but the vocabulary has only {} ids; check "
                              "--tokenizer or --vocab",
                              piece[i], vocab);
        }
        sum.add({piece.data, static_cast<std::size_t>(piece.count * piece.width)});
        run.file->release_pages();
      }
    }
    return sum.to_string();
  }

 private:
  template <std::invocable<detail::TokenRun> Visit>
  void for_each_run(Index first, Index count, Visit visit) const {
    require(first >= 0 && count >= 0 && count <= size_ - first, "tokens",
            "the range must lie inside {} tokens; got {} from {}", size_, count, first);
    for (auto run = runs_.begin(); count > 0; ++run) {
      const Index taken = std::clamp<Index>(run->count - first, 0, count);
      if (taken > 0) visit(run->part(first, taken));
      first = std::max<Index>(first - run->count, 0);
      count -= taken;
    }
  }

  std::string name_;
  Index size_ = 0;
  std::vector<detail::TokenRun> runs_;
  std::shared_ptr<const std::vector<Index>> inner_separators_ = std::make_shared<const std::vector<Index>>();
};

struct Corpus {
  TokenStream train, validation;
};

/// Holds out the last tenth, up to 2^20 tokens.
inline Corpus split_corpus(const TokenStream& tokens) {
  const Index boundary = tokens.size() - detail::default_validation_size(tokens.size());
  return {tokens.slice(0, boundary), tokens.slice(boundary, tokens.size())};
}

}  // namespace data

}  // namespace gradus
