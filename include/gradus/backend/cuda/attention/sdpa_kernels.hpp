#pragma once

// The small kernels around a call of cuDNN's attention.

#include "gradus/backend/cuda/attention/attention_rows.hpp"

namespace gradus::cuda::detail {

/// [batch, queries, stride]: 0 where a query sees a key. Elsewhere it is low enough for a probability of exactly 0,
/// and high enough that cuDNN's softmax rounds nothing up to ∞.
template <Floating T>
struct MaskOfRanges {
  using Stored = T;
  AttentionProblem<T> p;
  T* mask;
  Index stride;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const KeyRange keys = p.visible(row / p.queries, row % p.queries);
    team.each(stride, [&](auto at) {
      using R = decltype(at.column());
      at.store(mask + row * stride,
               select(at.column() >= R(keys.first) && at.column() < R(keys.end), R(0), R(-0x1p20F)));
    });
  }
};

/// cuDNN's statistics as LogSum, so that either kernel's backward can follow either's forward. A query that sees
/// nothing gets zeros.
template <Floating T>
struct TakeStatistics {
  AttentionProblem<T> p;
  const Wide<T>* stats;

  GRADUS_HOST_DEVICE void operator()(Index row) const {
    const Index batch = row / (p.heads * p.queries), query = row % p.queries;
    const bool sees_nothing = p.visible(batch, query).size() == 0;
    p.log_sum[row] = {sees_nothing ? kInfinity<Wide<T>> : stats[row], 0};
    for (Index i = 0; sees_nothing && i < p.head_dim; ++i)
      p.out.at(batch, row / p.queries % p.heads, query)[i] = T(0);
  }
};

/// The other way. `log_sum` has `head_stride` queries in a head. cuDNN gets no ∞, since ∞ - ∞ would be NaN.
template <std::floating_point A>
struct GiveStatistics {
  const LogSum<A>* log_sum;
  A* stats;
  Index queries, head_stride;

  GRADUS_HOST_DEVICE void operator()(Index row) const {
    const LogSum<A> sum = log_sum[row / queries * head_stride + row % queries];
    stats[row] = sum.shift == kInfinity<A> ? A(0) : sum.shift + sum.rest;
  }
};

/// cuDNN's seed, from the counter of a call's first score, and its offset. The counter is read on the device, so a
/// replayed step draws anew.
struct SeedDropout {
  DropoutMask mask;
  Index first_score;
  Index *seed, *offset;

  GRADUS_HOST_DEVICE void operator()(Index /*only*/) const {
    *seed = static_cast<Index>(mask.key.bits64(*mask.first_counter + first_score) >> 1);
    *offset = 0;
  }
};

}  // namespace gradus::cuda::detail
