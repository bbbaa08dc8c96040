#pragma once

// The data loader: shuffled batches of token windows for training.

#include <bit>
#include <span>
#include <vector>

#include "gradus/autograd/autograd.hpp"
#include "gradus/core/random.hpp"
#include "gradus/data/token_stream.hpp"

namespace gradus {

namespace detail {

/// Where a random permutation of [0, count) sends `position`, with no table. A Feistel network permutes the next
/// power of four, and is applied again until it lands inside the range.
inline Index shuffled(Index position, Index count, RandomKey key) {
  const auto half = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)) + 1) / 2;
  const Index low_bits = (Index{1} << half) - 1;
  do {
    Index left = position >> half, right = position & low_bits;
    for (Index round = 0; round < 8; ++round) {
      left = std::exchange(right, left ^ (static_cast<Index>(key.bits64(right * 8 + round)) & low_bits));
    }
    position = left << half | right;
  } while (position >= count);
  return position;
}

}  // namespace detail

namespace data {

/// Examples along the first axis. A language model's are token ids, [sequences, time], and its targets are the
/// inputs one position later.
template <Device D = Cpu, Element Input = Index, Element Target = Index>
struct Batch {
  Tensor<Input, D> inputs;
  Tensor<Target, D> targets;

  /// The `time` tokens from each start.
  static Batch read(const TokenStream& tokens, std::span<const Index> starts, Index time) {
    const auto count = std::ssize(starts);
    std::vector<Index> ids(static_cast<std::size_t>(2 * count * time));
    Index* row = ids.data();
    for (const Index shift : {0, 1}) {
      for (const Index start : starts)
        tokens.read(start + shift, {std::exchange(row, row + time), static_cast<std::size_t>(time)});
    }
    const auto both = Tensor<Index, D>::from({2, count, time}, ids);
    return {both[0], both[1]};
  }

  void copy_(const Batch& other) const {
    inputs.copy_(other.inputs);
    targets.copy_(other.targets);
  }

  /// One of `parts` equal groups of sequences.
  Batch part(Index index, Index parts) const {
    const Index size = inputs.size(0) / parts;
    require(size * parts == inputs.size(0), "batch", "the sequences must divide evenly; got {} in {} parts",
            inputs.size(0), parts);
    return {inputs.slice(0, index * size, (index + 1) * size), targets.slice(0, index * size, (index + 1) * size)};
  }
};

template <Device D, Element Input, Element Target>
Batch(Tensor<Input, D>, Tensor<Target, D>) -> Batch<D, Input, Target>;

/// Numbers the training sequences 0, 1, 2, ... without end. Each epoch cuts the tokens into windows at a new offset
/// and visits each window once, in a new order. A sequence depends only on its number and the seed, so the loader
/// has no state to save.
class Loader {
 public:
  Loader(TokenStream tokens, Index context, const Rng& rng)
      : tokens_(std::move(tokens)), context_(context), key_(rng.key()) {
    require(context > 0 && tokens_.size() > context, "loader",
            "{} has {} tokens, but a context of {} needs at least {}", tokens_.name(), tokens_.size(), context,
            context + 1);
  }

  /// One window's length is left over, for the offset to move in.
  Index sequences_in_epoch() const { return detail::larger(tokens_.size() / context_ - 1, 1); }

  /// The position of a sequence's first token.
  Index start(Index sequence) const {
    const Index count = sequences_in_epoch();
    Rng epoch{key_.bits64(sequence / count)};
    const Index offset = epoch.below(tokens_.size() - count * context_);
    return offset + context_ * detail::shuffled(sequence % count, count, epoch.split().key());
  }

  std::vector<Index> starts(Index first, Index count) const {
    require(first >= 0 && count >= 0, "loader", "the range must not be negative; got {} from {}", count, first);
    std::vector<Index> all;
    for (Index sequence = first; sequence < first + count; ++sequence) all.push_back(start(sequence));
    return all;
  }

  /// The sequences [first, first + count).
  template <Device D = Cpu>
  Batch<D> batch(Index first, Index count) const {
    return Batch<D>::read(tokens_, starts(first, count), context_);
  }

  const TokenStream& tokens() const { return tokens_; }
  Index context() const { return context_; }

 private:
  TokenStream tokens_;
  Index context_;
  RandomKey key_;
};

}  // namespace data

}  // namespace gradus
