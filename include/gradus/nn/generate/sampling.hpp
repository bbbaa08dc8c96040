#pragma once

// Samples a token from logits, with temperature, top-k and top-p.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "gradus/core/error.hpp"
#include "gradus/core/random.hpp"
#include "gradus/kernels/real.hpp"

namespace gradus::nn {

struct Sampling {
  double temperature = 1;  ///< 0 always takes the likeliest token.
  Index top_k = 0;         ///< If positive, only the k likeliest tokens.
  double top_p = 1;        ///< Of those, only the fewest whose probabilities reach p.
  Index vocab = 0;         ///< If positive, only ids below it: a model may have more than its tokenizer.

  // The rest is for a Generator.
  /// Divides the positive logits of the tokens so far, and multiplies their negative ones, as `transformers` does.
  double repetition_penalty = 1;
  std::vector<Index> stop_ids{};  ///< A sequence ends with any of these.
  Index most_tokens = 0;  ///< If positive, it also ends after so many, and the cache is allocated only once.
  Index kept_start = 0;   ///< The first tokens, which stay when the context is full. At most a quarter of it do.

  void check() const {
    require(temperature >= 0 && detail::is_finite(temperature) && top_k >= 0 && top_p > 0 && top_p <= 1, "sample",
            "temperature and top_k must not be negative, and top_p must be in (0, 1]; got {}, {} and {}",
            temperature, top_k, top_p);
    require(repetition_penalty > 0 && detail::is_finite(repetition_penalty) && most_tokens >= 0 && kept_start >= 0,
            "sample",
            "repetition_penalty must be positive, and most_tokens and kept_start not negative; got {}, {} and {}",
            repetition_penalty, most_tokens, kept_start);
  }
};

/// Draws a token from softmax(logits / temperature). Among equals, the lower id counts as likelier.
inline Index sample(std::span<const float> logits, const Sampling& options, Rng& rng) {
  options.check();
  require(options.repetition_penalty == 1, "sample",
          "a repetition penalty needs the earlier tokens; use a Generator");
  if (options.vocab > 0) logits = logits.first(std::min(logits.size(), static_cast<std::size_t>(options.vocab)));
  const auto best = std::max_element(logits.begin(), logits.end());
  require(!logits.empty() && detail::is_finite(*best) &&
              std::none_of(logits.begin(), logits.end(), [](float x) { return is_nan(x); }),
          "sample",
          "the logits must hold no NaN, and their largest must be finite; the model's weights may be damaged");
  if (options.temperature == 0) return best - logits.begin();

  std::vector<std::size_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto likelier = [&](std::size_t a, std::size_t b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  };
  if (options.top_k > 0 && options.top_k < std::ssize(ids)) {
    std::partial_sort(ids.begin(), ids.begin() + options.top_k, ids.end(), likelier);
    ids.resize(static_cast<std::size_t>(options.top_k));
  } else if (options.top_p < 1) {
    std::sort(ids.begin(), ids.end(), likelier);
  }

  std::vector<double> cumulative;
  cumulative.reserve(ids.size());
  double total = 0;
  for (const std::size_t id : ids)
    cumulative.push_back(total += std::exp((logits[id] - *best) / options.temperature));
  const auto last = std::lower_bound(cumulative.begin(), cumulative.end(), options.top_p * total);
  const auto drawn = std::upper_bound(cumulative.begin(), last, rng.uniform() * *last);
  return static_cast<Index>(ids[static_cast<std::size_t>(drawn - cumulative.begin())]);
}

}  // namespace gradus::nn
