#pragma once

// The forward pass of flash attention: tiles with an online softmax, and a direct path for a single query.

#include <algorithm>

#include "gradus/backend/cpu/attention_tile.hpp"
#include "gradus/backend/cpu/gemm/gemv.hpp"

namespace gradus::cpu::detail {

/// The online softmax: turns scores into e^(score - running max), and rescales what earlier tiles summed.
template <Floating T, std::floating_point A>
[[gnu::flatten]] void online_softmax(const ScoreTile<T>& tile, A* scores, A* running_max, A* sum_exp,
                                     A* out_columns) {
  using L = Lanes<A>;
  using R = typename L::R;
  const Index keys = tile.keys;
  for (Index lane = 0; lane < tile.queries; lane += L::kSize) {
    const R before = L::load(running_max + lane);
    R new_max = before;
    for (Index key = 0; key < keys; ++key) new_max = L::max(new_max, L::load(scores + key * kQueryTile + lane));
    L::store(running_max + lane, new_max);
    const R shift = select(new_max == R(-kInfinity<A>), R(0), new_max);  // A query that has seen only masked keys
    R sum = 0;
    for (Index key = 0; key < keys; ++key) {
      const R weight = exp(L::load(scores + key * kQueryTile + lane) - shift);
      L::store(scores + key * kQueryTile + lane, weight);
      sum += weight;
    }
    const R rescale = exp(before - shift);
    L::store(sum_exp + lane, L::load(sum_exp + lane) * rescale + sum);
    for (Index d = 0; tile.tiles > 1 && d < tile.p.value_dim; ++d) {
      L::store(out_columns + d * kQueryTile + lane, L::load(out_columns + d * kQueryTile + lane) * rescale);
    }
  }
}

/// Every `parts`-th query tile, from `part`, of the heads that share one key head.
template <Floating T>
void attend_tiles(const AttentionProblem<T>& p, Index batch, Index kv_head, Index part, Index parts) {
  using A = Wide<T>;
  const Index dim = larger(p.head_dim, p.value_dim), group = p.heads / p.kv_heads;
  using Rows = HeadRows<T>;
  Scratch scratch(2 * Rows::bytes_for(p.keys, dim) + Rows::bytes_for(kQueryTile, dim) +
                  Scratch::bytes_for<A>((2 * dim + kKeyTile + 2) * kQueryTile));
  const Rows keys(scratch, p.keys, p.head_dim, Rows::kAlong), values(scratch, p.keys, p.value_dim, Rows::kAcross);
  const Rows queries(scratch, kQueryTile, p.head_dim, Rows::kAlong);
  A* const query_columns = scratch.take<A>(dim * kQueryTile);
  A* const out_columns = scratch.take<A>(dim * kQueryTile);
  A* const scores = scratch.take<A>(kKeyTile * kQueryTile);
  A* const running_max = scratch.take<A>(kQueryTile);
  A* const sum_exp = scratch.take<A>(kQueryTile);
  const Amx amx(Rows::kDepth == 2);
  keys.gather(p.k.at(batch, kv_head, 0), p.k.time_stride, 0, p.keys);
  values.gather(p.v.at(batch, kv_head, 0), p.v.time_stride, 0, p.keys);

  for (Index head = kv_head * group; head < (kv_head + 1) * group; ++head) {
    for (Index first = part * kQueryTile; first < p.queries; first += parts * kQueryTile) {
      ScoreTile<T> tile(p, batch, head, first);
      queries.gather(p.q.at(batch, head, first), p.q.time_stride, 0, tile.queries);
      tile.transpose_into(query_columns, queries);
      tile.expect(p.out, p.value_dim);
      tile.expect_next(p.q, p.head_dim, parts * kQueryTile);
      if (head % group == group - 1 && first + parts * kQueryTile >= p.queries) {
        tile.expect_keys(p.k, p.head_dim, true);
        tile.expect_keys(p.v, p.value_dim, true);
      }
      std::fill_n(running_max, kQueryTile, -kInfinity<A>);
      std::fill_n(sum_exp, kQueryTile, A(0));
      while (tile.advance()) {
        tile.score(keys, query_columns, scores);
        online_softmax(tile, scores, running_max, sum_exp, out_columns);
        if (p.dropout.probability > 0) tile.apply_dropout(scores, scores);
        tile.sum_over_keys(values, scores, out_columns);
      }
      if (tile.tiles == 0) std::fill_n(out_columns, dim * kQueryTile, A(0));

      A log_total[kQueryTile];
      VectorTeam<A>{}.each(tile.queries, [&](auto at) {
        using R = decltype(at.column());
        const R sum = at.load(sum_exp),
                inverse = select(sum == R(0), R(0), R(1) / sum);  // A fully masked query gives zeros.
        at.store(log_total, log(sum));
        for (Index d = 0; d < p.value_dim; ++d)
          at.store(out_columns + d * kQueryTile, at.load(out_columns + d * kQueryTile) * inverse);
      });
      for (Index query = 0; query < tile.queries; ++query)
        p.log_sum[p.row(batch, head, first + query)] =
            LogSum<A>::of(running_max[query], sum_exp[query], log_total[query]);
      transpose_block(out_columns, kQueryTile, p.out.at(batch, head, first), p.out.time_stride, p.value_dim,
                      tile.queries);
    }
  }
}

/// One query, as in generation, where copying the keys would cost more than using them.
template <Floating T>
[[gnu::flatten]] void attend_single_query(const AttentionProblem<T>& p, Index batch, Index head) {
  using A = Wide<T>;
  const VectorTeam<A> team;
  const Index kv_head = head / (p.heads / p.kv_heads);
  const Index first = p.visible(batch, 0).first, keys = p.visible(batch, 0).size();
  Scratch scratch(Scratch::bytes_for<A>(keys) + Scratch::bytes_for<A>(p.value_dim));
  A* const weights = scratch.take<A>(keys);
  A* const sum = scratch.take<A>(p.value_dim);
  dot_each_line(p.q.at(batch, head, 0), p.k.at(batch, kv_head, first), p.k.time_stride, keys, p.head_dim, weights);
  const A scale = p.softcap > 0 ? p.softcap : p.scale;
  if (p.softcap > 0)
    team.each(keys, [&](auto at) { at.store(weights, tanh(at.load(weights) * p.scale / p.softcap)); });
  const A new_max = team.max(keys, [&](auto at) { return at.load(weights) * scale; });
  const A sum_exp = team.sum(keys, [&](auto at) {
    const auto weight = exp(at.load(weights) * scale - new_max);
    at.store(weights, weight);
    return weight;
  });
  std::fill_n(sum, p.value_dim, A(0));
  for (Index key = 0; key < keys; ++key) {
    const T* value = p.v.at(batch, kv_head, first + key);
    A weight = weights[key];
    // Rounded as the tiles round it, so that generation agrees with a full pass.
    if constexpr (StepFor<T>::kDepth == 2) weight = T(weight);
    team.each(p.value_dim, [&](auto at) { at.store(sum, at.load(sum) + at.load(value) * weight); });
  }
  copy_block(sum, 0, p.out.at(batch, head, 0), 0, 1, p.value_dim, 1 / sum_exp);
  p.log_sum[p.row(batch, head, 0)] = LogSum<A>::of(new_max, sum_exp, std::log(sum_exp));
}

template <Floating T>
void attention_forward(const AttentionProblem<T>& p) {
  bool is_direct = p.queries == 1 && p.bias.data == nullptr && p.dropout.probability == 0;
  for (Index batch = 0; is_direct && batch < p.batch; ++batch) is_direct = p.visible(batch, 0).size() > 0;
  if (is_direct) {
    parallel_ranges(p.batch * p.heads, p.keys * p.head_dim, [&](Index first, Index last) {
      for (Index task = first; task < last; ++task) attend_single_query(p, task / p.heads, task % p.heads);
    });
    // Backward recomputes the scores in tiles, which round differently. That matters only for huge scores.
    const auto is_moderate = [](auto log_sum) { return is_finite(log_sum.rest) && abs(log_sum.shift) < 1024; };
    if (std::all_of(p.log_sum, p.log_sum + p.batch * p.heads, is_moderate)) return;
  }
  // Queries are independent, so this split may follow the thread count.
  const Index groups = p.batch * p.kv_heads;
  const Index parts =
      smaller(ceil_div(Index{2} * threads(), larger(groups, 1)), ceil_div(p.queries, 2 * kQueryTile));
  parallel_for(groups * parts, [&](Index task) {
    attend_tiles(p, task / parts / p.kv_heads, task / parts % p.kv_heads, task % parts, parts);
  });
}

}  // namespace gradus::cpu::detail
