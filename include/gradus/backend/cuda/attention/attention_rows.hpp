#pragma once

// The row kernels between unfused attention's products: the softmax of the scores, and its gradient.

#include "gradus/backend/problems.hpp"
#include "gradus/kernels/team.hpp"

namespace gradus::cuda::detail {

using namespace gradus::detail;

/// Some queries of some key heads, against all the keys that they see. Its rows are [groups, queries, group_size],
/// where a group is the query heads of one sequence that share a key head.
template <Floating T>
struct ScoreTile {
  AttentionProblem<T> p;
  Index first_group, groups, first_query, queries;
  Index first_key, keys, stride;
  const bool* kept;  // [batch, heads, queries, keys], in place of dropout's own mask; or null

  GRADUS_HOST_DEVICE Index group_size() const { return p.heads / p.kv_heads; }
  GRADUS_HOST_DEVICE Index rows_per_group() const { return queries * group_size(); }
  GRADUS_HOST_DEVICE Index rows() const { return groups * rows_per_group(); }
};

template <Floating T>
struct ScoreRow {
  using A = Wide<T>;
  const AttentionProblem<T>& p;
  const A* products;
  Index number;      // In [batch, heads, queries]
  Index first_key;   // Of the tile. Columns count from it.
  KeyRange visible;  // In columns
  const T* bias;
  const bool* kept;

  GRADUS_HOST_DEVICE static ScoreRow of(const ScoreTile<T>& tile, Index row, const A* products) {
    const AttentionProblem<T>& p = tile.p;
    const Index group = tile.first_group + row / tile.rows_per_group(), within = row % tile.rows_per_group();
    const Index query = tile.first_query + within / tile.group_size(), batch = group / p.kv_heads;
    const Index head = group % p.kv_heads * tile.group_size() + within % tile.group_size();
    const KeyRange keys = p.visible(batch, query);
    return {p,
            products + row * tile.stride,
            p.row(batch, head, query),
            tile.first_key,
            {keys.first - tile.first_key, keys.end - tile.first_key},
            p.bias.data == nullptr ? nullptr : p.bias.at(batch, head, query) + tile.first_key * p.bias.last_stride,
            tile.kept};
  }

  /// -∞ for a key that the query does not see.
  GRADUS_HOST_DEVICE auto score(auto at) const {
    using R = decltype(at.column());
    R value = at.load(products);
    if (p.softcap > 0) value = tanh(value / p.softcap) * p.softcap;
    if (bias != nullptr) value += at.generate([&](Index key) { return bias[key * p.bias.last_stride]; });
    return select(at.column() >= R(visible.first) && at.column() < R(visible.end), value, R(-kInfinity<A>));
  }

  GRADUS_HOST_DEVICE auto cap_derivative(auto at) const {
    using R = decltype(at.column());
    if (p.softcap == 0) return R(1);
    const R share = tanh(at.load(products) / p.softcap);
    return R(1) - share * share;
  }

  /// 0 where dropout drops, and otherwise 1 / (1 - p).
  GRADUS_HOST_DEVICE auto dropout_factor(auto at) const {
    using R = decltype(at.column());
    if (p.dropout.probability == 0) return R(1);
    const Index first = number * p.keys + first_key, counter = *p.dropout.first_counter + first;
    return at.generate([&](Index key) {
      if (kept == nullptr) return p.dropout.template factor<A>(counter + key);
      return kept[first + key] ? A(1) / (A(1) - A(p.dropout.probability)) : A(0);
    });
  }
};

/// weights = dropout(softmax(scores))
template <Floating T>
struct SoftmaxScores {
  using A = Wide<T>;
  ScoreTile<T> tile;
  const A* products;
  T* weights;

  GRADUS_HOST_DEVICE void operator()(Index index, Team auto team) const {
    const auto row = ScoreRow<T>::of(tile, index, products);
    const A top = team.max(row.visible.end, [&](auto at) { return row.score(at); });
    const A shift = top == -kInfinity<A> ? 0 : top;
    const A sum = team.sum(row.visible.end, [&](auto at) { return exp(row.score(at) - shift); });
    const A inverse = sum == 0 ? 0 : 1 / sum;  // A query that sees nothing gives zeros.
    if (team.is_first()) tile.p.log_sum[row.number] = LogSum<A>::of(shift, sum, log(sum));
    team.each(tile.keys, [&](auto at) {
      at.store(weights + index * tile.stride, exp(row.score(at) - shift) * inverse * row.dropout_factor(at));
    });
  }
};

/// Recomputes the weights. From their gradient dW, the scores' is dS = P·(dP - Σ P·dP), with dP = dropout(dW).
template <Floating T>
struct SoftmaxScoresBackward {
  using A = Wide<T>;
  ScoreTile<T> tile;
  const A *products, *grad_weights;
  T *weights, *grad_scores;
  T* grad_bias;  // Or null

  GRADUS_HOST_DEVICE void operator()(Index index, Team auto team) const {
    const auto row = ScoreRow<T>::of(tile, index, products);
    const Index offset = index * tile.stride;
    const LogSum<A> log_sum = tile.p.log_sum[row.number];
    const auto probability_at = [&](auto at) { return exp(row.score(at) - log_sum.shift - log_sum.rest); };
    const A mean = team.sum(row.visible.end, [&](auto at) {
      return probability_at(at) * at.load(grad_weights + offset) * row.dropout_factor(at);
    });
    team.each(tile.keys, [&](auto at) {
      const auto probability = probability_at(at), kept = row.dropout_factor(at);
      const auto grad_score = probability * (at.load(grad_weights + offset) * kept - mean);
      at.store(weights + offset, probability * kept);
      at.store(grad_scores + offset, grad_score * row.cap_derivative(at));
      if (grad_bias != nullptr) at.store(grad_bias + row.number * tile.p.keys + tile.first_key, grad_score);
    });
  }
};

}  // namespace gradus::cuda::detail
