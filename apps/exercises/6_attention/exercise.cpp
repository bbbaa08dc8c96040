// Replace each not_written(). task.hpp says what a function must do, and docs/exercises/6_attention.md how.

#include "exercises/6_attention/task.hpp"

namespace gradus::course {

Floats split_heads(const Floats& x, Index heads) { not_written(); }

Floats join_heads(const Floats& x) { not_written(); }

Floats causal_attention(const Floats& q, const Floats& k, const Floats& v) { not_written(); }

Floats self_attention(const Floats& x, const AttentionWeights& weights) { not_written(); }

}  // namespace gradus::course
