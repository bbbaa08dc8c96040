#pragma once

// One of a generator's sequences, as the host knows it.

#include <memory>
#include <vector>

#include "gradus/kernels/sample.hpp"
#include "gradus/nn/generate/kv_cache.hpp"

namespace gradus::detail {

template <Floating T, Device D>
struct Sequence {
  std::vector<Index> tokens;  // The prompt, and then what was generated
  TokenDraws draws;
  Index prompt = std::ssize(tokens);
  std::vector<double> log_probabilities{};
  bool is_finished = false;

  // The model sees the first `kept` tokens, and those after `skipped` more. Its cache holds `cached` of these.
  Index kept = 0, skipped = 0, cached = 0;
  std::shared_ptr<nn::KvCache<T, D>> cache{};  // Null while a batch has it. Equal sequences may share one.

  Index seen() const { return std::ssize(tokens) - skipped; }

  /// The tokens that the model has yet to read. Cached keys depend on their positions, so a full window cannot
  /// slide. It starts again from its second half, or for a long prompt from as much as fits.
  std::vector<Index> unread(Index context) {
    if (seen() > context) {
      const Index tail = log_probabilities.empty() ? context - kept : ceil_div(context, 2);
      skipped = std::ssize(tokens) - kept - tail;
      cache = nullptr;
    }
    if (!cache) cached = 0;
    std::vector<Index> ids;
    for (Index i = cached; i < seen(); ++i)
      ids.push_back(tokens[static_cast<std::size_t>(i < kept ? i : i + skipped)]);
    return ids;
  }

  /// The cache, which no other sequence then shares.
  nn::KvCache<T, D>& own_cache() {
    if (cache.use_count() != 1)
      cache = cache ? std::make_shared<nn::KvCache<T, D>>(*cache) : std::make_shared<nn::KvCache<T, D>>();
    return *cache;
  }
};

}  // namespace gradus::detail
