// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/9_kv_cache.md how.

#include "exercises/9_kv_cache/task.hpp"

namespace gradus::course {

Floats cached_attention(const Floats& x, const AttentionWeights& weights, Cache& cache) { not_written(); }

Floats cached_forward(const Model& model, const Ids& ids, std::vector<Cache>& caches) { not_written(); }

Index cache_bytes(Index layers, Index dim, Index length) { not_written(); }

}  // namespace gradus::course
