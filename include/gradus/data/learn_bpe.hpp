#pragma once

// Trains a byte-level BPE tokenizer on text files.

#include <limits>
#include <vector>

#include "gradus/data/corpus/passage_pipeline.hpp"
#include "gradus/data/tokenizer/merge_learner.hpp"

namespace gradus {

namespace detail {

inline constexpr Index kLearningSampleBytes = 100'000'000;
inline constexpr std::size_t kLongestLearnedWord = 256, kLearnedWordBytes = 6'000'000;

/// Drops the rarest words, and of those the longest, until the rest have `max_bytes`.
inline void keep_most_frequent(WordMap<Index>& counts, std::size_t max_bytes) {
  std::vector<WordMap<Index>::iterator> order;
  std::size_t bytes = 0;
  for (auto word = counts.begin(); word != counts.end(); ++word) bytes += order.emplace_back(word)->first.size();
  if (bytes <= max_bytes) return;
  std::sort(order.begin(), order.end(), [](const auto& a, const auto& b) {
    if (a->second != b->second) return a->second < b->second;
    return a->first.size() != b->first.size() ? a->first.size() > b->first.size() : a->first < b->first;
  });
  for (auto word = order.begin(); bytes > max_bytes; ++word) {
    bytes -= (*word)->first.size();
    counts.erase(*word);
  }
}

/// A tokenizer that splits and cuts text as a learned one will.
inline data::Tokenizer word_splitter() {
  LearnedTokens one_merge;  // A tokenizer without merges would not split words.
  one_merge.tokens.emplace_back("aa");
  one_merge.merges.emplace_back('a', 'a');
  return data::Tokenizer::from_json(tokenizer_json(one_merge), "bpe");
}

/// Where learning stops: after so many whole passages, and so many bytes of the next.
struct LearningEnd {
  Index passages = std::numeric_limits<Index>::max();
  std::size_t bytes = 0;
  Index bytes_left = std::numeric_limits<Index>::max();  // Of text after that place
};

/// The last `share` of the tokens will validate. Where they start depends on the tokenizer, so twice that share of
/// the text is left unread.
inline LearningEnd end_before_validation(const std::vector<io::Path>& files, const data::ReadOptions& options,
                                         double share) {
  if (share == 0) return {};
  const double learned = std::max(1 - 2 * share, (1 - share) / 2);
  std::vector<std::size_t> sizes;
  double total = 0;
  const auto skip = [](std::size_t /*worker*/, const Passage& /*passage*/, std::vector<TokenId>& /*ids*/) {};
  const auto measure = [&](const Chunk& chunk) {
    for (const Passage& passage : chunk.passages)
      total += static_cast<double>(sizes.emplace_back(passage.text.size()));
  };
  const bool is_whole = PassagePipeline(options, skip, measure)
                            .run(files, word_splitter(), static_cast<Index>(kLearningSampleBytes / learned));
  LearningEnd end{0, static_cast<std::size_t>(total * learned)};
  if (is_whole) end.bytes_left = static_cast<Index>(total) - static_cast<Index>(end.bytes);
  for (; end.passages < std::ssize(sizes) && sizes[end.passages] <= end.bytes; ++end.passages)
    end.bytes -= sizes[end.passages];
  return end;
}

inline WordMap<Index> count_words(const std::vector<io::Path>& files, const data::ReadOptions& options,
                                  LearningEnd end) {
  const data::Tokenizer splitter = word_splitter();

  struct Counter {
    Encoder encoder;
    WordMap<Index> counts{};
  };
  std::vector<std::unique_ptr<Counter>> counters(PassagePipeline::workers());
  for (auto& counter : counters)
    counter = std::make_unique<Counter>(Counter{Encoder(TokenizerInternals::model(splitter), 1)});
  const auto count = [&](std::size_t worker, const Passage& passage, std::vector<TokenId>& /*ids*/) {
    if (passage.number > end.passages) return;
    std::string_view text = passage.text;
    if (passage.number == end.passages) text = text.substr(0, valid_utf8_length(text.substr(0, end.bytes)));
    WordMap<Index>& counts = counters[worker]->counts;
    const auto on_word = [&](std::string_view word) {
      if (word.size() < 2 || word.size() > kLongestLearnedWord) return;
      const auto known = counts.find(word);
      ++(known == counts.end() ? counts.emplace(word, 0).first : known)->second;
    };
    counters[worker]->encoder.split(text, on_word, [](TokenId /*id*/) {});
  };
  const auto finish = [](const Chunk& /*chunk*/) {};
  PassagePipeline(options, count, finish).run(files, splitter, kLearningSampleBytes);

  WordMap<Index> all;
  for (auto& counter : counters) {
    all.merge(counter->counts);  // It leaves the words that `all` has.
    for (const auto& [word, times] : counter->counts) all[word] += times;
    counter.reset();
  }
  return all;
}

inline data::Tokenizer learn_bpe_until(LearningEnd end, const std::vector<io::Path>& files, Index size,
                                       const data::ReadOptions& options) {
  require(size >= 257 && size <= 1'000'000, "bpe", "a learned vocabulary must have 257 to 1000000 ids; got {}",
          size);
  WordMap<Index> counts = count_words(files, options, end);
  keep_most_frequent(counts, kLearnedWordBytes);
  MergeLearner learner(std::exchange(counts, {}));
  return data::Tokenizer::from_json(tokenizer_json(learner.learn(static_cast<std::size_t>(size - 1))), "bpe");
}

}  // namespace detail

namespace data {

/// Learns byte-level BPE, with GPT-2's words, from the first 100 MB of the files. Its `size` ids are the bytes, the
/// merges and the end of a text; it has fewer if the text runs out of pairs. It stays clear of the last
/// `validation_share` of the text, which `read_corpus` and `prepare` hold out; pass 0 if other files validate.
inline Tokenizer learn_bpe(const std::vector<io::Path>& files, Index size, const ReadOptions& options = {},
                           double validation_share = 0.1) {
  require(validation_share >= 0 && validation_share < 1, "bpe", "the share must be in [0, 1); got {}",
          validation_share);
  return detail::learn_bpe_until(detail::end_before_validation(files, options, validation_share), files, size,
                                 options);
}

}  // namespace data

}  // namespace gradus
