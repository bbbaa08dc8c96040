#pragma once

// Draws each row's next token. It needs no sort: top-k, top-p and the draw itself are each a bisection over sums.

#include <cstring>

#include "gradus/core/random.hpp"
#include "gradus/kernels/softmax.hpp"

namespace gradus::detail {

/// One sequence's random numbers.
struct TokenDraws {
  RandomKey key;
  Index counter;
};

struct DrawnToken {
  double id;               // Negative if the logits are not numbers
  double log_probability;  // By the logits as they came
};

struct SampleToken {
  const float* logits;  // [rows, stride]
  float* weights;       // The same, as working memory
  float* seen;          // The same: 1 for a token that the sequence has; or null
  Index stride, vocab;
  float temperature, top_k, top_p, penalty;
  TokenDraws* draws;
  DrawnToken* results;
  Index* ids;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const float* const x = logits + row * stride;
    float* const w = weights + row * stride;
    const float uniform = temperature == 0 ? 0 : draws[row].key.uniform(draws[row].counter);
    const ExpSum<float> all = exp_sum(team, x, stride);
    const auto penalised = [&](auto at) {
      using R = decltype(at.column());
      const R value = at.load(x);
      if (seen == nullptr) return value;
      return select(at.load(seen + row * stride) > R(0), select(value < R(0), value * penalty, value / penalty),
                    value);
    };
    const float top = team.max(vocab, penalised);
    team.each(vocab, [&](auto at) {
      using R = decltype(at.column());
      const R below = penalised(at) - top;
      at.store(w, temperature == 0 ? indicator<R>(below == R(0)) : exp(below / temperature));
    });
    team.sync();
    if (top_k > 0) keep_heaviest(team, w, true, top_k);
    if (top_p < 1) keep_heaviest(team, w, false, top_p * total(team, w, 0, vocab));
    team.sync();

    const Index id = drawn(team, w, uniform);
    if (!team.is_first()) return;
    const bool is_valid = is_finite(top) && is_finite(all.sum);
    results[row] = {is_valid ? static_cast<double>(id) : -1, (x[id] - all.shift) - log(all.sum)};
    ids[row] = id;
    ++draws[row].counter;
    if (seen != nullptr) seen[row * stride + id] = 1;
  }

  GRADUS_HOST_DEVICE static float total(Team auto team, const float* w, Index first, Index end) {
    return team.sum(end - first, [&](auto at) { return at.load(w + first); });
  }

  /// Zeros all but the heaviest weights whose count, or else whose sum, reaches `wanted`. Equal ones stay together.
  GRADUS_HOST_DEVICE void keep_heaviest(Team auto team, float* w, bool counts, float wanted) const {
    std::uint32_t enough = 0, too_few = 0x3F800001;  // Floats from 0 to 1 are in the order of their bits.
    float bound = 0;
    while (too_few - enough > 1) {
      const std::uint32_t middle = enough + (too_few - enough) / 2;
      memcpy(&bound, &middle, sizeof bound);
      const float found = team.sum(vocab, [&](auto at) {
        using R = decltype(at.column());
        return select(at.load(w) >= R(bound), counts ? R(1) : at.load(w), R(0));
      });
      (found >= wanted ? enough : too_few) = middle;
      if (found == wanted) break;
    }
    memcpy(&bound, &enough, sizeof bound);
    team.each(vocab, [&](auto at) {
      using R = decltype(at.column());
      at.store(w, select(at.load(w) >= R(bound), at.load(w), R(0)));
    });
  }

  /// The token at that share of the weights' running sum. Whatever the rounding, its weight is not 0.
  GRADUS_HOST_DEVICE Index drawn(Team auto team, const float* w, float uniform) const {
    Index first = 0, end = vocab;
    for (float rest = uniform * total(team, w, 0, vocab); end - first > 1;) {
      const Index middle = first + (end - first) / 2;
      const float left = total(team, w, first, middle);
      if (rest < left || total(team, w, middle, end) == 0) {
        end = middle;
      } else {
        first = middle;
        rest -= left;
      }
    }
    return first;
  }
};

}  // namespace gradus::detail
