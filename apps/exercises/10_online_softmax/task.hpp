#pragma once

// Exercise 10: online softmax, and attention whose memory grows with the length and not with its square.

#include "exercises/course/tensors.hpp"

namespace gradus::course {

/// What each query knows of the keys that it has seen so far, with s for their scores.
struct Running {
  Floats maximum;   ///< [queries, 1]: the largest s. It starts at −∞.
  Floats total;     ///< [queries, 1]: Σ exp(s − maximum). It starts at 0.
  Floats weighted;  ///< [queries, dim]: Σ exp(s − maximum)·value. It starts at 0.
};

inline Running nothing_seen(Index queries, Index dim) {
  return {full<float>({queries, 1}, -kInfinity<float>), zeros({queries, 1}), zeros({queries, dim})};
}

/// Takes in one more tile of keys: scores are [queries, keys], and values [keys, dim]. A score may be −∞, but every
/// query sees a key in its first tile.
Running absorb(const Running& before, const Floats& scores, const Floats& values);

/// Causal attention for one head, over `tile` keys at a time. q, k, v and the result are [time, dim].
Floats tiled_attention(const Floats& q, const Floats& k, const Floats& v, Index tile);

}  // namespace gradus::course
