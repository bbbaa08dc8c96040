#include "exercises/6_attention/task.hpp"

namespace gradus::course {

Floats split_heads(const Floats& x, Index heads) {
  return x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).transpose(1, 2);
}

Floats join_heads(const Floats& x) { return x.transpose(1, 2).flatten(2); }

Floats causal_attention(const Floats& q, const Floats& k, const Floats& v) {
  const Index time = q.size(2);
  const auto scores = matmul(q, k.transpose()) / std::sqrt(q.size(3));
  const auto is_visible = tril(ones<bool>({time, time}));
  return matmul(softmax(where(is_visible, scores, -kInfinity<float>)), v);
}

Floats self_attention(const Floats& x, const AttentionWeights& weights) {
  const auto q = split_heads(matmul(x, weights.query), weights.heads);
  const auto k = split_heads(matmul(x, weights.key), weights.heads);
  const auto v = split_heads(matmul(x, weights.value), weights.heads);
  return matmul(join_heads(causal_attention(rope(q, 0), rope(k, 0), v)), weights.output);
}

}  // namespace gradus::course
