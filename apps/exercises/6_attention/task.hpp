#pragma once

// Exercise 6: causal attention with several heads.

#include "exercises/4_softmax/task.hpp"
#include "exercises/5_norm_and_rope/task.hpp"

namespace gradus::course {

/// Each matrix is [dim, dim], and is used as matmul(x, matrix).
struct AttentionWeights {
  Index heads;
  Floats query, key, value, output;
};

/// [batch, time, dim] gives [batch, heads, time, dim / heads]. Head 0 gets the first numbers of each token.
Floats split_heads(const Floats& x, Index heads);

/// Undoes split_heads.
Floats join_heads(const Floats& x);

/// softmax(q·kᵀ / √head_dim)·v, where no query sees a later key. All are [batch, heads, time, head_dim].
Floats causal_attention(const Floats& q, const Floats& k, const Floats& v);

/// The whole layer, with RoPE on the queries and the keys. x and the result are [batch, time, dim].
Floats self_attention(const Floats& x, const AttentionWeights& weights);

}  // namespace gradus::course
