#pragma once

// Exercise 9: a KV cache.

#include "exercises/8_gpt/task.hpp"

namespace gradus::course {

/// One layer's keys, after RoPE, and its values: [batch, heads, length, head_dim]. The length starts at 0.
struct Cache {
  Floats keys, values;
};

/// As self_attention, for tokens that follow those in the cache. It adds them to the cache.
Floats cached_attention(const Floats& x, const AttentionWeights& weights, Cache& cache);

/// As forward, with one cache for each block.
Floats cached_forward(const Model& model, const Ids& ids, std::vector<Cache>& caches);

/// The bytes that the caches of one sequence hold, in float.
Index cache_bytes(Index layers, Index dim, Index length);

}  // namespace gradus::course
