#pragma once

// Packs examples into rows of one length, and gives batches of those rows.

#include <map>
#include <vector>

#include "gradus/data/examples.hpp"
#include "gradus/data/loader.hpp"
#include "gradus/ops/fused/cross_entropy.hpp"

namespace gradus::data {

enum class TooLong {
  kRefuse,
  kTruncate  ///< An example that does not fit a row loses its end, and is left out if no target remains.
};

/// A batch's targets are [rows, time], and ignored except in completions. Its inputs are [rows, 3, time]: the ids,
/// the number of each id's example in its row, and throughout the count of targets in the batch's whole step.
class PackedExamples {
 public:
  PackedExamples(Examples examples, Index context, const Rng& rng = Rng{}, TooLong too_long = TooLong::kRefuse)
      : examples_(std::move(examples)), context_(context), key_(rng.key()) {
    require(context > 0, "examples", "the context must be positive; got {}", context);
    require(too_long == TooLong::kTruncate || examples_.list.empty() || examples_.longest_input() <= context,
            "examples",
            "{} needs --context {} for its longest example; got {}. To cut the long ones, pass --truncate",
            examples_.tokens.name(), examples_.list.empty() ? 0 : examples_.longest_input(), context);
    std::multimap<Index, std::size_t> rows_by_room;
    const Index count = std::ssize(examples_.list);
    for (Index i = 0; i < count; ++i) {  // Each goes into the fullest row that has room for it.
      auto example = examples_.list[static_cast<std::size_t>(detail::shuffled(i, count, key_))];
      const bool is_cut = example.size > context + 1;
      example.size = std::min(example.size, context + 1);
      left_out += targets_of(example) > 0 ? 0 : 1;
      if (targets_of(example) <= 0) continue;
      cut += is_cut ? 1 : 0;
      auto fit = rows_by_room.lower_bound(example.size - 1);
      if (fit == rows_by_room.end()) fit = rows_by_room.emplace(context, (rows_.emplace_back(), rows_.size() - 1));
      rows_[fit->second].push_back(example);
      rows_by_room.emplace(fit->first - (example.size - 1), fit->second);
      rows_by_room.erase(fit);
    }
    require(!rows_.empty(), "examples",
            "no prompt in {} leaves room for its completion in {} tokens; raise --context", examples_.tokens.name(),
            context);
  }

  Index rows() const { return std::ssize(rows_); }
  Index context() const { return context_; }
  const Examples& examples() const { return examples_; }

  /// The rows [first, first + count) of an endless sequence, each epoch of which has every row once, in a new
  /// order. A step is `rows_in_step` of them, from a multiple of that on.
  template <Device D = Cpu>
  Batch<D> batch(Index first, Index count, Index rows_in_step) const {
    Index in_step = 0;
    for (Index i = 0; i < rows_in_step; ++i) {
      for (const auto& example : row(first / rows_in_step * rows_in_step + i)) in_step += targets_of(example);
    }
    std::vector<Index> inputs(static_cast<std::size_t>(3 * count * context_), 0), ids;
    std::vector<Index> targets(inputs.size() / 3, CrossEntropyOptions{}.ignore_index);
    for (Index i = 0; i < count; ++i) {
      Index *const in = inputs.data() + 3 * i * context_, *const out = targets.data() + i * context_;
      Index at = 0, number = 0;
      std::fill_n(in + context_, context_, -1);  // Padding
      for (const auto& example : row(first + i)) {
        ids.resize(static_cast<std::size_t>(example.size));
        examples_.tokens.read(example.start, ids);
        const Index unscored = std::max<Index>(example.prompt, 1);
        std::copy(ids.begin(), ids.end() - 1, in + at);
        std::copy(ids.begin() + unscored, ids.end(), out + at + unscored - 1);
        for (const Index place : examples_.unscored_in(example.start + unscored, example.start + example.size))
          out[at + place - example.start - 1] = CrossEntropyOptions{}.ignore_index;
        std::fill_n(in + context_ + at, example.size - 1, ++number);
        at += example.size - 1;
      }
      std::fill_n(in + 2 * context_, context_, in_step);
    }
    return {Tensor<Index, D>::from({count, 3, context_}, inputs),
            Tensor<Index, D>::from({count, context_}, targets)};
  }

  Index cut = 0, left_out = 0;  ///< Counts of examples

 private:
  /// Nothing predicts the first token.
  Index targets_of(const Examples::Example& example) const {
    const Index first = std::min(std::max<Index>(example.prompt, 1), example.size);
    return example.size - first -
           std::ssize(examples_.unscored_in(example.start + first, example.start + example.size));
  }

  const std::vector<Examples::Example>& row(Index sequence) const {
    const RandomKey epoch = Rng{key_.bits64(sequence / rows())}.key();
    return rows_[static_cast<std::size_t>(detail::shuffled(sequence % rows(), rows(), epoch))];
  }

  Examples examples_;
  Index context_;
  RandomKey key_;
  std::vector<std::vector<Examples::Example>> rows_;
};

}  // namespace gradus::data
