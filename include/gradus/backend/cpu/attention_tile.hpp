#pragma once

#include "gradus/backend/cpu/copy.hpp"
#include "gradus/backend/cpu/tile.hpp"

// Attention works on transposed tiles, [keys, queries], with one query in each vector lane. Softmax then needs no
// sums across lanes, and a tile of probabilities is already the right operand of the next product.
namespace gradus::cpu::detail {

inline constexpr Index kQueryTile = 32;
inline constexpr Index kKeyTile = 96;

/// Up to kQueryTile queries of one head against up to kKeyTile keys.
template <Floating T>
struct ScoreTile {
  using A = Wide<T>;
  using L = Lanes<A>;
  using R = typename L::R;

  const AttentionProblem<T>& p;
  Index batch, head, first_query, queries;
  Index first_key = 0, keys = 0;

  /// Moves to the next keys that some query sees.
  bool advance() {
    first_key += keys;
    keys = smaller(kKeyTile, p.visible_keys(first_query + queries - 1) - first_key);
    return keys > 0;
  }

  /// columns[d, query] = rows[query, d], with zeros for missing queries.
  void gather_columns(const Heads<const T>& source, A* columns) const {
    if (queries < kQueryTile) std::fill_n(columns, p.head_dim * kQueryTile, A(0));
    transpose_block(source.at(batch, head, first_query), source.time_stride, columns, kQueryTile, queries,
                    p.head_dim);
  }

  /// tile[key, query] = rows[key] · columns[:, query]
  void multiply_keys(const A* rows, Index stride, const A* columns, A* tile) const {
    multiply_tile<PlainStep<A>>(
        Tile<A>{p.head_dim, {rows + first_key * stride, stride}, columns, kQueryTile, tile, kQueryTile, false},
        keys, queries);
  }

  /// columns[d, query] (+)= Σ_key rows[key, d]·tile[key, query]
  void sum_over_keys(const A* rows, Index stride, const A* tile, A* columns) const {
    multiply_tile<PlainStep<A>>(
        Tile<A>{keys, {rows + first_key * stride, 1, stride}, tile, kQueryTile, columns, kQueryTile, first_key > 0},
        p.head_dim, queries);
  }

  /// sums[key, d] += Σ_query tile[key, query]·rows[query, d]
  void sum_over_queries(const A* tile, const A* rows, Index stride, A* sums) const {
    multiply_tile<PlainStep<A>>(
        Tile<A>{queries, {tile, kQueryTile}, rows, stride, sums + first_key * stride, stride, true}, keys,
        p.head_dim);
  }

  /// scores = q·(scale·k)ᵀ + bias, and -∞ where a key comes after its query.
  [[gnu::flatten]] void score(const A* scaled_keys, Index stride, const A* query_columns, A* scores) const {
    multiply_keys(scaled_keys, stride, query_columns, scores);
    for (Index query = 0; p.bias.data != nullptr && query < queries; ++query) {
      const T* bias = p.bias.at(batch, head, first_query + query) + first_key * p.bias.last_stride;
      for (Index key = 0; key < keys; ++key)
        scores[key * kQueryTile + query] += static_cast<A>(bias[key * p.bias.last_stride]);
    }
    for (Index key = larger(0, p.visible_keys(first_query) - first_key); key < keys; ++key) {
      const Index first_viewer = first_key + key - (p.keys - p.queries) - first_query;
      for (Index lane = 0; lane < smaller(first_viewer, queries); lane += L::kSize) {
        A* const cell = scores + key * kQueryTile + lane;
        L::store(cell, select(L::counting_from(lane) < R(first_viewer), R(-kInfinity<A>), L::load(cell)));
      }
    }
  }

  /// Multiplies by dropout's factors, numbered as in the whole [batch, heads, queries, keys] tensor.
  [[gnu::flatten]] void drop(const A* from, A* to) const {
    const DropoutMask mask = p.dropout;
    const Index stride = p.keys, first = *mask.first_counter + p.row(batch, head, first_query) * stride + first_key;
    for (Index key = 0; key < keys; ++key) {
      VectorTeam<A>{}.each(round_up(queries, L::kSize), [&](auto at) {
        const R factor = at.generate([&](Index query) { return mask.factor<A>(first + query * stride + key); });
        at.store(to + key * kQueryTile, at.load(from + key * kQueryTile) * factor);
      });
    }
  }
};

/// One head's keys or values as contiguous wide rows, zero-padded to `stride`.
template <Floating T>
void gather_rows(const T* source, Index source_stride, Index rows, Index head_dim, Wide<T>* target, Index stride,
                 Wide<T> scale = 1) {
  if (stride != head_dim) std::fill_n(target, rows * stride, Wide<T>(0));
  copy_block(source, source_stride, target, stride, rows, head_dim, scale);
}

}  // namespace gradus::cpu::detail
