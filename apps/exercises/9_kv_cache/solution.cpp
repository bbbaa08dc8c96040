#include "exercises/9_kv_cache/task.hpp"

namespace gradus::course {

Floats cached_attention(const Floats& x, const AttentionWeights& weights, Cache& cache) {
  const Index start = cache.keys.size(2), time = x.size(1);
  const auto project = [&](const Floats& matrix) { return split_heads(matmul(x, matrix), weights.heads); };
  cache.keys = cat({cache.keys, rope(project(weights.key), start)}, 2);
  cache.values = cat({cache.values, project(weights.value)}, 2);

  const auto q = rope(project(weights.query), start);
  const auto scores = matmul(q, cache.keys.transpose()) / std::sqrt(q.size(3));
  const auto is_visible = tril(ones<bool>({time, start + time}), start);
  const auto mixed = matmul(softmax(where(is_visible, scores, -kInfinity<float>)), cache.values);
  return matmul(join_heads(mixed), weights.output);
}

Floats cached_forward(const Model& model, const Ids& ids, std::vector<Cache>& caches) {
  auto x = embedding<float>(ids, model.embedding);
  for (std::size_t layer = 0; layer < model.blocks.size(); ++layer) {
    const Block& block = model.blocks[layer];
    x = x + cached_attention(rms_norm(x, block.attention_gain), block.attention, caches[layer]);
    x = x + feed_forward(rms_norm(x, block.ffn_gain), block);
  }
  return matmul(rms_norm(x, model.final_gain), model.embedding.transpose());
}

Index cache_bytes(Index layers, Index dim, Index length) { return 2 * layers * length * dim * 4; }

}  // namespace gradus::course
