#pragma once

// Attention works on transposed tiles, [keys, queries], with one query in each vector lane. Softmax then needs no
// sums across lanes, and a tile of probabilities is already the right operand of the next product.

#include "gradus/backend/cpu/gemm/amx.hpp"
#include "gradus/backend/cpu/head_rows.hpp"

namespace gradus::cpu::detail {

inline constexpr Index kQueryTile = 32;
inline constexpr Index kKeyTile = 96;

/// Up to kQueryTile queries of one head against up to kKeyTile keys.
template <Floating T>
struct ScoreTile {
  using A = Wide<T>;
  using L = Lanes<A>;
  using R = typename L::R;
  using Step = StepFor<T>;

  const AttentionProblem<T>& p;
  Index batch, head, first_query, queries;
  KeyRange visible[kQueryTile];
  KeyRange seen_by_any, seen_by_all;
  Index first_key, keys = 0;
  Index tiles = 0;  // Of keys, this one included
  mutable PrefetchQueue upcoming;

  ScoreTile(const AttentionProblem<T>& problem, Index sequence, Index query_head, Index first)
      : p(problem),
        batch(sequence),
        head(query_head),
        first_query(first),
        queries(smaller(kQueryTile, p.queries - first)),
        seen_by_any{p.keys, 0},
        seen_by_all{0, p.keys} {
    for (Index query = 0; query < queries; ++query) {
      const KeyRange range = visible[query] = p.visible(batch, first + query);
      seen_by_all = {larger(seen_by_all.first, range.first), smaller(seen_by_all.end, range.end)};
      if (range.size() > 0)
        seen_by_any = {smaller(seen_by_any.first, range.first), larger(seen_by_any.end, range.end)};
    }
    first_key = seen_by_any.first - seen_by_any.first % 2;  // bf16 rows come in pairs.
  }

  /// Advances to the next tile of keys, which ends at a multiple of kKeyTile. False if the rest are all masked.
  bool advance() {
    first_key += keys;
    keys = smaller(kKeyTile - first_key % kKeyTile, seen_by_any.end - first_key);
    tiles += keys > 0 ? 1 : 0;
    return keys > 0;
  }

  // A head's rows are short and far apart, so the hardware does not prefetch them. These ask for rows, which then
  // arrive during the products.

  /// The rows of these queries.
  template <class Pointee>
  void expect(const Heads<Pointee>& rows, Index dim) {
    queue(rows, {batch, head, first_query}, queries, dim);
  }
  /// The rows of the queries `shift` further on, or else the first of the next head.
  template <class Pointee>
  void expect_next(const Heads<Pointee>& rows, Index dim, Index shift) {
    const Place next = first_query + shift < p.queries ? Place{batch, head, first_query + shift} : next_head();
    queue(rows, next, smaller(kQueryTile, p.queries - next.time), dim);
  }
  /// The first rows of this key head, or of the next.
  template <class Pointee>
  void expect_keys(const Heads<Pointee>& rows, Index dim, bool of_next) {
    const Place place = of_next ? next_head() : Place{batch, head, 0};
    queue(rows, {place.batch, place.head / (p.heads / p.kv_heads), 0}, smaller(p.keys, 256), dim);
  }

  struct Place {
    Index batch, head, time;
  };
  Place next_head() const { return head + 1 < p.heads ? Place{batch, head + 1, 0} : Place{batch + 1, 0, 0}; }

  template <class Pointee>
  void queue(const Heads<Pointee>& rows, Place at, Index count, Index dim) {
    if (at.batch < p.batch)
      upcoming.push({Matrix<Pointee>{rows.at(at.batch, at.head, at.time), rows.time_stride}, count, dim});
  }

  /// columns[d, query] = rows[query, d], with zeros for missing queries.
  void transpose_into(A* columns, const HeadRows<T>& rows) const {
    if (queries < kQueryTile) std::fill_n(columns, steps(rows.dim()) * kQueryTile, A(0));
    transpose_block(rows.along(0).data, rows.along(0).row_stride, columns, kQueryTile, queries, steps(rows.dim()));
  }

  /// In bf16, the thread must hold an Amx.
  void multiply(Tile<A> tile, Index rows, Index columns) const {
    if constexpr (Step::kDepth == 2) {
      if (Amx::try_multiply(tile, rows, columns)) return upcoming.fetch(64);
    }
    tile.upcoming = &upcoming;
    multiply_tile<Step>(tile, rows, columns);
  }

  /// tile[key, query] = factor·rows[key]·columns[:, query]
  void multiply_keys(const HeadRows<T>& rows, const A* columns, A* tile, A factor = 1) const {
    multiply(
        Tile<A>{steps(rows.dim()), rows.along(first_key), columns, kQueryTile, tile, kQueryTile, false, factor},
        keys, queries);
  }

  /// columns[d, query] (+)= Σ_key rows[key, d]·tile[key, query]
  void sum_over_keys(const HeadRows<T>& rows, const A* tile, A* columns) const {
    alignas(64) A words[kKeyTile / 2 * kQueryTile];
    multiply(Tile<A>{steps(keys), rows.across(first_key).transposed(), by_keys(tile, words), kQueryTile, columns,
                     kQueryTile, tiles > 1},
             rows.dim(), queries);
  }

  /// sums[key, d] += Σ_query tile[key, query]·rows[query, d]
  void sum_over_queries(const A* tile, const HeadRows<T>& rows, A* sums) const {
    alignas(64) A words[kKeyTile * kQueryTile / 2];
    const Index stride = rows.across(0).row_stride;
    multiply(Tile<A>{steps(queries),
                     {by_queries(tile, words), steps(kQueryTile)},
                     rows.across(0).data,
                     stride,
                     sums + first_key * stride,
                     stride,
                     true},
             keys, rows.dim());
  }

  /// scores = cap(scale·q·kᵀ) + bias, and -∞ where a query does not see a key. `cap_derivatives` may be null.
  [[gnu::flatten]] void score(const HeadRows<T>& key_rows, const A* query_columns, A* scores,
                              A* cap_derivatives = nullptr) const {
    multiply_keys(key_rows, query_columns, scores, p.scale);
    if (p.softcap > 0) cap(scores, cap_derivatives);
    for (Index query = 0; p.bias.data != nullptr && query < queries; ++query) {
      const T* bias = p.bias.at(batch, head, first_query + query) + first_key * p.bias.last_stride;
      for (Index key = 0; key < keys; ++key)
        scores[key * kQueryTile + query] += static_cast<A>(bias[key * p.bias.last_stride]);
    }
    if (first_key < seen_by_all.first || first_key + keys > seen_by_all.end) mask(scores);
  }

  void cap(A* scores, A* derivatives) const {
    for (Index lane = 0; lane < queries; lane += L::kSize) {
      for (Index cell = lane; cell < keys * kQueryTile; cell += kQueryTile) {
        const R share = tanh(L::load(scores + cell) / R(p.softcap));
        L::store(scores + cell, share * R(p.softcap));
        if (derivatives != nullptr) L::store(derivatives + cell, R(1) - share * share);
      }
    }
  }

  void mask(A* scores) const {
    A firsts[kQueryTile] = {}, ends[kQueryTile] = {};  // Counted from this tile's first key
    for (Index query = 0; query < queries; ++query) {
      firsts[query] = static_cast<A>(visible[query].first - first_key);
      ends[query] = static_cast<A>(visible[query].end - first_key);
    }
    for (Index key = 0; key < keys; ++key) {
      if (first_key + key >= seen_by_all.first && first_key + key < seen_by_all.end) continue;
      for (Index lane = 0; lane < queries; lane += L::kSize) {
        A* const cell = scores + key * kQueryTile + lane;
        const auto is_seen = R(key) >= L::load(firsts + lane) && R(key) < L::load(ends + lane);
        L::store(cell, select(is_seen, L::load(cell), R(-kInfinity<A>)));
      }
    }
  }

  /// Multiplies by dropout's factors, numbered as in the whole [batch, heads, queries, keys] tensor.
  [[gnu::flatten]] void apply_dropout(const A* from, A* to) const {
    const DropoutMask mask = p.dropout;
    const Index stride = p.keys, first = *mask.first_counter + p.row(batch, head, first_query) * stride + first_key;
    for (Index key = 0; key < keys; ++key) {
      VectorTeam<A>{}.each(round_up(queries, L::kSize), [&](auto at) {
        const R factor = at.generate([&](Index query) { return mask.factor<A>(first + query * stride + key); });
        at.store(to + key * kQueryTile, at.load(from + key * kQueryTile) * factor);
      });
    }
  }

  static constexpr Index steps(Index depth) { return ceil_div(depth, Step::kDepth); }

  /// The tile as the words of a sum over its keys: itself, or a rounded copy in `words`.
  [[gnu::flatten]] const A* by_keys(const A* tile, [[maybe_unused]] A* words) const {
    if constexpr (Step::kDepth == 2) {
      const Index count = keys;
      for (Index lane = 0; lane < queries; lane += L::kSize) {
        for (Index key = 0; key < count; key += 2) {
          const A* const cell = tile + key * kQueryTile + lane;
          const R next = key + 1 < count ? L::load(cell + kQueryTile) : R(0);
          L::store(words + key / 2 * kQueryTile + lane, Step::round_to_word(L::load(cell), next));
        }
      }
      return words;
    }
    return tile;
  }

  /// The same for a sum over its queries.
  const A* by_queries(const A* tile, [[maybe_unused]] A* words) const {
    if constexpr (Step::kDepth == 2) {
      copy_block(tile, 0, reinterpret_cast<T*>(words), 0, 1, keys * kQueryTile);
      // The last pair's missing query may have a NaN, from an infinite key.
      for (Index key = 0; queries % 2 != 0 && key < keys; ++key)
        reinterpret_cast<T*>(words)[key * kQueryTile + queries] = T(0.0F);
      return words;
    }
    return tile;
  }
};

}  // namespace gradus::cpu::detail
