#pragma once

// Unfused attention: batched cuBLAS products over tiles of queries. Only one tile's scores exist at a time, and
// backward recomputes them, so memory is linear in the context. A tile skips the keys that the causal mask and the
// window hide from all its queries. Ranges that are given as tensors only mask, since the host cannot read them.

#include "gradus/backend/cuda/attention/attention_rows.hpp"
#include "gradus/backend/cuda/attention/grouped_heads.hpp"
#include "gradus/backend/cuda/gemm.hpp"
#include "gradus/backend/cuda/rows.hpp"
#include "gradus/core/function_ref.hpp"

namespace gradus::cuda::detail {

struct TileLimits {
  Index queries = 256;
  Index scores = Index{1} << 26;
};

/// Tests lower these, to reach every edge with small tensors.
inline TileLimits& tile_limits() {
  static TileLimits limits;
  return limits;
}

/// One attention problem, with q, k and v laid out for cuBLAS.
template <Floating T>
class TiledAttention {
 public:
  using A = Wide<T>;

  /// `kept` is ScoreTile's.
  explicit TiledAttention(const AttentionProblem<T>& problem, const bool* kept = nullptr)
      : p_(problem),
        kept_(kept),
        group_size_(p_.heads / p_.kv_heads),
        scores_per_query_(larger(group_size_ * round_up(p_.keys, 8), 1)),
        tile_queries_(larger(
            smaller(tile_limits().scores / scores_per_query_, smaller(tile_limits().queries, p_.queries)), 1)),
        tile_groups_(
            larger(smaller(tile_limits().scores / (scores_per_query_ * tile_queries_), p_.batch * p_.kv_heads), 1)),
        q_(per_query(p_.head_dim, p_.q)),
        k_(per_key<T>(p_.head_dim, p_.k)),
        v_(per_key<T>(p_.value_dim, p_.v)) {}

  void forward() const {
    const Grouped<T> out = per_query(p_.value_dim);
    const Buffer<A> products(tile_size());
    const Buffer<T> weights(tile_size());
    for_each_tile([&](const ScoreTile<T>& tile) {
      dot_with_keys(tile, q_, k_, p_.scale, products.data());
      rows<A>(tile.rows(), tile.keys, SoftmaxScores<T>{tile, products.data(), weights.data()});
      sum_over_keys(tile, weights.data(), v_, 1, out);
    });
    out.copy_to(p_.out);
  }

  /// dV = Wᵀ·dO,  dQ = scale·dS·K,  dK = scale·dSᵀ·Q
  void backward(const AttentionGradients<T>& d) const {
    const Grouped<T> dout = per_query(p_.value_dim, d.out), dq = per_query(p_.head_dim);
    const Grouped<A> dk = per_key<A>(p_.head_dim), dv = per_key<A>(p_.value_dim);
    dk.fill_with_zeros();
    dv.fill_with_zeros();
    const Buffer<A> products(tile_size()), grad_weights(tile_size());
    const Buffer<T> weights(tile_size()), grad_scores(tile_size());
    for_each_tile([&](const ScoreTile<T>& tile) {
      dot_with_keys(tile, q_, k_, p_.scale, products.data());
      dot_with_keys(tile, dout, v_, 1, grad_weights.data());
      rows<A>(tile.rows(), tile.keys,
              SoftmaxScoresBackward<T>{tile, products.data(), grad_weights.data(), weights.data(),
                                       grad_scores.data(), d.bias});
      sum_over_keys(tile, grad_scores.data(), k_, p_.scale, dq);
      sum_over_queries(tile, weights.data(), dout, 1, dv);
      sum_over_queries(tile, grad_scores.data(), q_, p_.scale, dk);
    });
    dq.copy_to(d.q);
    dk.copy_to(d.k);
    dv.copy_to(d.v);
  }

 private:
  template <class... Source>
  Grouped<T> per_query(Index dim, const Source&... heads) const {
    return {heads..., p_.batch, p_.kv_heads, p_.queries, group_size_, dim};
  }

  template <Floating Stored, class... Source>
  Grouped<Stored> per_key(Index dim, const Source&... heads) const {
    return {heads..., p_.batch, p_.kv_heads, p_.keys, 1, dim};
  }

  Index tile_size() const { return tile_groups_ * tile_queries_ * scores_per_query_; }

  void for_each_tile(FunctionRef<const ScoreTile<T>&> action) const {
    for (Index group = 0; group < p_.batch * p_.kv_heads; group += tile_groups_) {
      for (Index query = 0; query < p_.queries; query += tile_queries_) {
        const Index queries = smaller(tile_queries_, p_.queries - query);
        const Index first_key = p_.band(query).first / 8 * 8, keys = p_.band(query + queries - 1).end - first_key;
        action({p_, group, smaller(tile_groups_, p_.batch * p_.kv_heads - group), query, queries, first_key, keys,
                round_up(keys, 8), kept_});
      }
    }
  }

  template <class Pointee>
  static Matrix<Pointee> as_matrices(const ScoreTile<T>& tile, Pointee* scores) {
    return {scores, tile.stride, 1, tile.rows_per_group() * tile.stride};
  }

  /// scores[query, key] = alpha·left[query]·right[key]
  void dot_with_keys(const ScoreTile<T>& tile, const Grouped<T>& left, const Grouped<T>& right, A alpha,
                     A* scores) const {
    gemm(Gemm<T, A>{tile.rows_per_group(), tile.keys, right.dim(), left.read(tile.first_group, tile.first_query),
                    right.read(tile.first_group, tile.first_key).transposed(), as_matrices(tile, scores),
                    tile.groups, alpha});
  }

  /// out[query] = alpha·Σ_key scores[query, key]·right[key]
  void sum_over_keys(const ScoreTile<T>& tile, const T* scores, const Grouped<T>& right, A alpha,
                     const Grouped<T>& out) const {
    gemm(Gemm<T, T>{tile.rows_per_group(), right.dim(), tile.keys, as_matrices(tile, scores),
                    right.read(tile.first_group, tile.first_key), out.write(tile.first_group, tile.first_query),
                    tile.groups, alpha});
  }

  /// sums[key] += alpha·Σ_query scores[query, key]·right[query]
  void sum_over_queries(const ScoreTile<T>& tile, const T* scores, const Grouped<T>& right, A alpha,
                        const Grouped<A>& sums) const {
    const Matrix<A> target = sums.write(tile.first_group, tile.first_key);
    gemm(Gemm<T, A>{tile.keys, right.dim(), tile.rows_per_group(), as_matrices(tile, scores).transposed(),
                    right.read(tile.first_group, tile.first_query), target, tile.groups, alpha, 1, target.data});
  }

  AttentionProblem<T> p_;
  const bool* kept_;
  Index group_size_, scores_per_query_, tile_queries_, tile_groups_;
  Grouped<T> q_, k_, v_;
};

}  // namespace gradus::cuda::detail
