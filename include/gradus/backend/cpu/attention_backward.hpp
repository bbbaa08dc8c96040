#pragma once

// The backward pass of flash attention. With P the probabilities, rebuilt tile by tile from the saved logsumexp:
//
//   dV = Pᵀ·dO      dS = P ⊙ (dO·Vᵀ - Σ_d dO ⊙ O)      dQ = scale·dS·K      dK = scale·dSᵀ·Q

#include "gradus/backend/cpu/attention_tile.hpp"
#include "gradus/backend/cpu/memory.hpp"

namespace gradus::cpu::detail {

/// The softmax statistics of each query in a tile.
template <std::floating_point A>
struct QuerySums {
  A shift[kQueryTile], rest[kQueryTile];  // Of its LogSum
  A delta[kQueryTile];                    // Σ_d dO ⊙ O
};

/// scores → P, and dP → dS, in place.
template <Floating T, std::floating_point A>
[[gnu::flatten]] void softmax_backward(const ScoreTile<T>& tile, const QuerySums<A>& sums, A* scores, A* dscores) {
  using L = Lanes<A>;
  const Index keys = tile.keys;
  for (Index lane = 0; lane < tile.queries; lane += L::kSize) {
    const auto shift = L::load(sums.shift + lane), rest = L::load(sums.rest + lane);
    const auto delta = L::load(sums.delta + lane);
    for (Index cell = lane; cell < keys * kQueryTile; cell += kQueryTile) {
      const auto probability = exp(opaque(L::load(scores + cell) - shift) - rest);
      L::store(scores + cell, probability);
      L::store(dscores + cell, probability * (L::load(dscores + cell) - delta));
    }
  }
}

template <Floating T, std::floating_point A>
[[gnu::flatten]] void cap_backward(const ScoreTile<T>& tile, const A* derivatives, A* dscores) {
  using L = Lanes<A>;
  for (Index lane = 0; lane < tile.queries; lane += L::kSize) {
    for (Index cell = lane; cell < tile.keys * kQueryTile; cell += kQueryTile)
      L::store(dscores + cell, L::load(dscores + cell) * L::load(derivatives + cell));
  }
}

/// A missing query gets probabilities of zero.
template <Floating T, std::floating_point A>
[[gnu::flatten]] void load_query_sums(const ScoreTile<T>& tile, const AttentionGradients<T>& d,
                                      QuerySums<A>& sums) {
  const AttentionProblem<T>& p = tile.p;
  sums = {};
  std::fill_n(sums.shift, kQueryTile, kInfinity<A>);
  for (Index query = 0; query < tile.queries; ++query) {
    const Index time = tile.first_query + query;
    const T *out = p.out.at(tile.batch, tile.head, time), *dout = d.out.at(tile.batch, tile.head, time);
    const LogSum<A> log_sum = p.log_sum[p.row(tile.batch, tile.head, time)];
    sums.shift[query] = log_sum.shift;
    sums.rest[query] = log_sum.rest;
    sums.delta[query] = VectorTeam<A>{}.sum(p.value_dim, [&](auto at) { return at.load(out) * at.load(dout); });
  }
}

/// What one task computes for the heads that share a key head: dQ for every `parts`-th query tile, dK and dV for
/// every `parts`-th key tile, or both for all. Each sum has the same terms in the same order in all three.
struct BackwardTask {
  Index batch, kv_head, part = 0, parts = 1;
  bool computes_dq = true, computes_dkv = true;

  bool has_queries(Index first) const { return computes_dkv || first / kQueryTile % parts == part; }
  bool has_keys(Index first) const { return computes_dq || first / kKeyTile % parts == part; }
};

template <Floating T>
void attend_backward(const AttentionProblem<T>& p, const AttentionGradients<T>& d, const BackwardTask& share) {
  using A = Wide<T>;
  using Rows = HeadRows<T>;
  const Index batch = share.batch, kv_head = share.kv_head, group = p.heads / p.kv_heads;
  const Index dim = larger(p.head_dim, p.value_dim), stride = Rows::stride_for(dim);
  const Index dk_stride = Rows::stride_for(p.head_dim), dv_stride = Rows::stride_for(p.value_dim);
  Scratch scratch(4 * Rows::bytes_for(p.keys, dim) + 2 * Rows::bytes_for(kQueryTile, dim) +
                  Scratch::bytes_for<A>((3 * stride + 3 * kKeyTile) * kQueryTile));
  const Rows keys(scratch, p.keys, p.head_dim, Rows::kBoth), values(scratch, p.keys, p.value_dim, Rows::kAlong);
  const Rows queries(scratch, kQueryTile, p.head_dim, Rows::kBoth),
      douts(scratch, kQueryTile, p.value_dim, Rows::kBoth);
  A *const dk = scratch.take<A>(p.keys * dk_stride), *const dv = scratch.take<A>(p.keys * dv_stride);
  const auto per_query = [&](Index count) { return scratch.take<A>(count * kQueryTile); };
  A *const q_columns = per_query(stride), *const dout_columns = per_query(stride),
           *const dq_columns = per_query(stride);
  A *const scores = per_query(kKeyTile), *const dscores = per_query(kKeyTile),
           *const cap_derivatives = per_query(kKeyTile);
  alignas(64) QuerySums<A> query_sums;
  const Amx amx(Rows::kDepth == 2);

  const auto for_each_key_tile = [&](auto action) {
    for (Index first = 0; first < p.keys; first += kKeyTile) {
      if (share.has_keys(first)) action(first, smaller(kKeyTile, p.keys - first));
    }
  };
  for_each_key_tile([&](Index first, Index count) {
    keys.gather(p.k.at(batch, kv_head, 0), p.k.time_stride, first, count);
    values.gather(p.v.at(batch, kv_head, 0), p.v.time_stride, first, count);
    std::fill_n(dk + first * dk_stride, count * dk_stride, A(0));
    std::fill_n(dv + first * dv_stride, count * dv_stride, A(0));
  });

  for (Index head = kv_head * group; head < (kv_head + 1) * group; ++head) {
    for (Index first = 0; first < p.queries; first += kQueryTile) {
      if (!share.has_queries(first)) continue;
      ScoreTile<T> tile(p, batch, head, first);
      queries.gather(p.q.at(batch, head, first), p.q.time_stride, 0, tile.queries);
      douts.gather(d.out.at(batch, head, first), d.out.time_stride, 0, tile.queries);
      tile.transpose_into(q_columns, queries);
      tile.transpose_into(dout_columns, douts);
      load_query_sums(tile, d, query_sums);
      tile.expect(d.q, p.head_dim);
      tile.expect_next(p.q, p.head_dim, kQueryTile);
      tile.expect_next(p.out, p.value_dim, kQueryTile);
      tile.expect_next(d.out, p.value_dim, kQueryTile);
      if (head % group == group - 1 && first + kQueryTile >= p.queries) {
        tile.expect_keys(d.k, p.head_dim, false);
        tile.expect_keys(d.v, p.value_dim, false);
        tile.expect_keys(p.k, p.head_dim, true);
        tile.expect_keys(p.v, p.value_dim, true);
      }

      while (tile.advance()) {
        if (!share.has_keys(tile.first_key)) continue;
        tile.score(keys, q_columns, scores, cap_derivatives);
        tile.multiply_keys(values, dout_columns, dscores);
        if (p.dropout.probability > 0) tile.apply_dropout(dscores, dscores);
        softmax_backward(tile, query_sums, scores, dscores);
        if (d.bias != nullptr && share.computes_dkv) {
          T* const target = d.bias + p.row(batch, head, first) * p.keys + tile.first_key;
          transpose_block(dscores, kQueryTile, target, p.keys, tile.keys, tile.queries);
        }
        if (p.softcap > 0) cap_backward(tile, cap_derivatives, dscores);
        if (share.computes_dq) tile.sum_over_keys(keys, dscores, dq_columns);
        if (!share.computes_dkv) continue;
        if (p.dropout.probability > 0) tile.apply_dropout(scores, scores);
        tile.sum_over_queries(scores, douts, dv);
        tile.sum_over_queries(dscores, queries, dk);
      }
      if (!share.computes_dq) continue;
      if (tile.tiles == 0) std::fill_n(dq_columns, dim * kQueryTile, A(0));
      copy_block(dq_columns, 0, dq_columns, 0, 1, p.head_dim * kQueryTile, p.scale);
      transpose_block(dq_columns, kQueryTile, d.q.at(batch, head, first), d.q.time_stride, p.head_dim,
                      tile.queries);
    }
  }
  if (!share.computes_dkv) return;
  for_each_key_tile([&](Index first, Index count) {
    copy_block(dk + first * dk_stride, dk_stride, d.k.at(batch, kv_head, first), d.k.time_stride, count, p.head_dim,
               p.scale);
    copy_block(dv + first * dv_stride, dv_stride, d.v.at(batch, kv_head, first), d.v.time_stride, count,
               p.value_dim);
  });
}

/// Computing dQ separately from dK and dV computes the scores twice, so it pays only when threads would otherwise
/// idle.
template <Floating T>
void attention_backward(const AttentionProblem<T>& p, const AttentionGradients<T>& gradients) {
  const Index groups = p.batch * p.kv_heads;
  const bool splits = 2 * groups <= threads();
  const Index parts = splits ? smaller(ceil_div(threads(), larger(groups, 1)), ceil_div(p.keys + 1, kKeyTile)) : 1;
  const Index shares = splits ? 2 * parts : 1;
  parallel_for(groups * shares, [&](Index task) {
    const Index group = task / shares, share = task % shares;
    attend_backward(
        p, gradients,
        {group / p.kv_heads, group % p.kv_heads, share % parts, parts, share < parts, !splits || share >= parts});
  });
}

}  // namespace gradus::cpu::detail
