#pragma once

#include "gradus/backend/cpu/attention_tile.hpp"
#include "gradus/backend/cpu/memory.hpp"

// With P the probabilities, rebuilt tile by tile from the saved log-sums:
//
//   dV = Pᵀ·dO      dS = P ⊙ (dO·Vᵀ - Σ_d dO ⊙ O)      dQ = scale·dS·K      dK = scale·dSᵀ·Q
namespace gradus::cpu::detail {

/// scores → P, and dP → dS, in place.
template <Floating T, std::floating_point A>
[[gnu::flatten]] void differentiate_softmax(const ScoreTile<T>& tile, const A* log_sum, const A* mean_slope,
                                            A* scores, A* slopes) {
  using L = Lanes<A>;
  const Index keys = tile.keys;
  for (Index lane = 0; lane < tile.queries; lane += L::kSize) {
    const auto shift = L::load(log_sum + lane), mean = L::load(mean_slope + lane);
    for (Index cell = lane; cell < keys * kQueryTile; cell += kQueryTile) {
      const auto probability = exp(L::load(scores + cell) - shift);
      L::store(scores + cell, probability);
      L::store(slopes + cell, probability * (L::load(slopes + cell) - mean));
    }
  }
}

/// The heads that share one key head. They are one task because they add to the same dK and dV.
template <Floating T>
void attend_backward(const AttentionProblem<T>& p, const AttentionGradients<T>& d, Index batch, Index kv_head) {
  using A = Wide<T>;
  const Index dim = p.head_dim, stride = round_up(dim, Lanes<A>::kSize), group = p.heads / p.kv_heads;
  Scratch scratch(4 * Scratch::bytes_for<A>(p.keys * stride) +
                  Scratch::bytes_for<A>((5 * stride + 2 * kKeyTile + 2) * kQueryTile));
  const auto per_key = [&] { return scratch.take<A>(p.keys * stride); };
  const auto per_query = [&](Index count) { return scratch.take<A>(count * kQueryTile); };
  A *const keys = per_key(), *const values = per_key(), *const dk = per_key(), *const dv = per_key();
  A *const q_rows = per_query(stride), *const dout_rows = per_query(stride);
  A *const q_columns = per_query(stride), *const dout_columns = per_query(stride),
           *const dq_columns = per_query(stride);
  A *const scores = per_query(kKeyTile), *const slopes = per_query(kKeyTile);
  A *const log_sum = per_query(1), *const mean_slope = per_query(1);
  gather_rows(p.k.at(batch, kv_head, 0), p.k.time_stride, p.keys, dim, keys, stride, p.scale);
  gather_rows(p.v.at(batch, kv_head, 0), p.v.time_stride, p.keys, dim, values, stride);
  std::fill_n(dk, p.keys * stride, A(0));
  std::fill_n(dv, p.keys * stride, A(0));

  for (Index head = kv_head * group; head < (kv_head + 1) * group; ++head) {
    for (Index first = 0; first < p.queries; first += kQueryTile) {
      ScoreTile<T> tile{p, batch, head, first, smaller(kQueryTile, p.queries - first)};
      gather_rows(p.q.at(batch, head, first), p.q.time_stride, tile.queries, dim, q_rows, stride);
      gather_rows(d.out.at(batch, head, first), d.out.time_stride, tile.queries, dim, dout_rows, stride);
      tile.gather_columns(p.q, q_columns);
      tile.gather_columns(d.out, dout_columns);
      std::fill_n(log_sum, kQueryTile, kInfinity<A>);
      std::fill_n(mean_slope, kQueryTile, A(0));
      for (Index query = 0; query < tile.queries; ++query) {
        log_sum[query] = p.log_sum[p.row(batch, head, first + query)];
        const T* out = p.out.at(batch, head, first + query);
        const A* dout = dout_rows + query * stride;
        mean_slope[query] = VectorTeam<A>{}.sum(dim, [&](auto at) { return at.load(out) * at.load(dout); });
      }

      while (tile.advance()) {
        tile.score(keys, stride, q_columns, scores);
        tile.multiply_keys(values, stride, dout_columns, slopes);
        if (p.dropout.probability > 0) tile.drop(slopes, slopes);
        differentiate_softmax(tile, log_sum, mean_slope, scores, slopes);
        if (p.dropout.probability > 0) tile.drop(scores, scores);
        tile.sum_over_queries(scores, dout_rows, stride, dv);
        tile.sum_over_queries(slopes, q_rows, stride, dk);
        tile.sum_over_keys(keys, stride, slopes, dq_columns);
        if (d.bias != nullptr) {
          T* const target = d.bias + p.row(batch, head, first) * p.keys + tile.first_key;
          transpose_block(slopes, kQueryTile, target, p.keys, tile.keys, tile.queries);
        }
      }
      if (tile.first_key == 0) std::fill_n(dq_columns, dim * kQueryTile, A(0));
      transpose_block(dq_columns, kQueryTile, d.q.at(batch, head, first), d.q.time_stride, dim, tile.queries);
    }
  }
  copy_block(dk, stride, d.k.at(batch, kv_head, 0), d.k.time_stride, p.keys, dim, p.scale);
  copy_block(dv, stride, d.v.at(batch, kv_head, 0), d.v.time_stride, p.keys, dim);
}

template <Floating T>
void attention_backward(const AttentionProblem<T>& p, const AttentionGradients<T>& gradients) {
  parallel_for(p.batch * p.kv_heads,
               [&](Index task) { attend_backward(p, gradients, task / p.kv_heads, task % p.kv_heads); });
}

}  // namespace gradus::cpu::detail
