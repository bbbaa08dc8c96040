#pragma once

// Trains a byte-level BPE tokenizer on text files.

#include <vector>

#include "gradus/data/merge_learner.hpp"
#include "gradus/data/passage_pipeline.hpp"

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

inline WordMap<Index> count_words(const std::vector<io::Path>& files, const data::ReadOptions& options) {
  LearnedTokens one_merge;  // A tokenizer without merges would not split words.
  one_merge.tokens.emplace_back("aa");
  one_merge.merges.emplace_back('a', 'a');
  const auto splitter = data::Tokenizer::from_json(tokenizer_json(one_merge), "bpe");

  struct Counter {
    Encoder encoder;
    WordMap<Index> counts{};
  };
  std::vector<std::unique_ptr<Counter>> counters(PassagePipeline::workers());
  for (auto& counter : counters)
    counter = std::make_unique<Counter>(Counter{Encoder(TokenizerInternals::model(splitter), 1)});
  const auto count = [&](std::size_t worker, const Passage& passage, std::vector<TokenId>& /*ids*/) {
    WordMap<Index>& counts = counters[worker]->counts;
    const auto on_word = [&](std::string_view word) {
      if (word.size() < 2 || word.size() > kLongestLearnedWord) return;
      const auto known = counts.find(word);
      ++(known == counts.end() ? counts.emplace(word, 0).first : known)->second;
    };
    counters[worker]->encoder.split(passage.text, on_word, [](TokenId /*id*/) {});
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

}  // namespace detail

namespace data {

/// Learns byte-level BPE, with GPT-2's words, from the first 100 MB of the files. Its `size` ids are the bytes, the
/// merges and the end of a text; it has fewer if the text runs out of pairs.
inline Tokenizer learn_bpe(const std::vector<io::Path>& files, Index size, const ReadOptions& options = {}) {
  require(size >= 257 && size <= 1'000'000, "bpe", "a learned vocabulary must have 257 to 1000000 ids; got {}",
          size);
  detail::WordMap<Index> counts = detail::count_words(files, options);
  detail::keep_most_frequent(counts, detail::kLearnedWordBytes);
  detail::MergeLearner learner(std::exchange(counts, {}));
  return Tokenizer::from_json(detail::tokenizer_json(learner.learn(static_cast<std::size_t>(size - 1))), "bpe");
}

}  // namespace data

}  // namespace gradus
