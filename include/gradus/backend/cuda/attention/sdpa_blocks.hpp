#pragma once

// The deterministic backward of a context whose scores exceed the workspace. Given the output and the statistics of
// whole rows, a block of queries and a block of keys add their share to each gradient, whatever the other blocks
// do.

#include "gradus/backend/cuda/attention/sdpa_plans.hpp"

namespace gradus::cuda::detail {

/// A float sum for the gradient of one sequence's q, k or v, [heads, time, head_dim].
template <Floating T>
class BlockSums {
 public:
  using A = Wide<T>;

  BlockSums(Index heads, Index time, Index side, Index head_dim)
      : shape_{heads, time, head_dim}, sums_(shape_.numel()), terms_(heads * side * head_dim) {
    clear(shape_, Strided<A>{sums_.data(), row_major_strides(shape_)});
  }

  /// Where cuDNN writes the share of a block of `count` positions.
  Heads<T> terms(Index count) const {
    return {terms_.data(), shape_[0] * count * shape_[2], count * shape_[2], shape_[2]};
  }

  void add(Interval block) const {
    const Shape shape = shape_.with(1, block.count);
    A* const sums = sums_.data() + block.first * shape_[2];
    const Strides strides = row_major_strides(shape_);
    map<A>(shape, ScaledSum<A>{1}, Strided<A>{sums, strides}, Strided<const A>{sums, strides},
           Strided<const T>{terms_.data(), row_major_strides(shape)});
  }

  void copy_to(const Heads<T>& gradient) const {
    copy(shape_, Strided<T>{gradient.data, {gradient.head_stride, gradient.time_stride, 1}},
         Strided<const A>{sums_.data(), row_major_strides(shape_)});
  }

 private:
  Shape shape_;
  Buffer<A> sums_;
  Buffer<T> terms_;
};

/// Limits on keys, counted from a block's first.
struct ShiftLimits {
  const Index* limits;
  Index* shifted;
  Index first_key;

  GRADUS_HOST_DEVICE void operator()(Index query) const { shifted[query] = limits[query] - first_key; }
};

/// One sequence's queries against its keys. `limits` has room for two numbers for each of the queries.
template <Floating T>
SdpaCall<T> block_of(SdpaCall<T> call, Interval queries, Interval keys, Index* limits) {
  AttentionProblem<T>& p = call.p;
  const auto advance = [](Index time, auto&... tensors) { ((tensors.data = tensors.at(0, 0, time)), ...); };
  advance(queries.first, p.q, p.out, call.grads->out);
  advance(keys.first, p.k, p.v);
  p.log_sum += queries.first;
  p.queries = queries.count;
  p.keys = keys.count;
  p.diagonal += queries.first - keys.first;
  for (const Index** given : {&p.first_key, &p.end_key}) {
    if (*given == nullptr) continue;
    for_each(queries.count, ShiftLimits{*given + queries.first, limits, keys.first});
    *given = std::exchange(limits, limits + queries.count);
  }
  return call;
}

/// False if the unfused kernel must do all the work.
template <Floating T>
bool try_cudnn_in_blocks(const SdpaCall<T>& call) {
  const AttentionProblem<T>& p = call.p;
  Index side = 64;
  while (p.heads / p.kv_heads * (2 * side) * (2 * side) * 2 <= sdpa_limits().workspace) side *= 2;
  const Buffer<Index> limits(2 * side);
  for (Index index = 0; index < p.batch; ++index) {
    const SdpaCall<T> sequence = call.slice({index, 1}, {0, p.kv_heads});
    const BlockSums<T> dq(p.heads, p.queries, side, p.head_dim), dk(p.kv_heads, p.keys, side, p.head_dim),
        dv(p.kv_heads, p.keys, side, p.head_dim);
    for (Index query = 0; query < p.queries; query += side) {
      const Interval queries{query, smaller(side, p.queries - query)};
      for (Index key = p.band(query).first / side * side; key < p.band(query + queries.count - 1).end;
           key += side) {
        const Interval keys{key, smaller(side, p.keys - key)};
        SdpaCall<T> block = block_of(sequence, queries, keys, limits.data());
        block.grads = {block.grads->out, dq.terms(queries.count), dk.terms(keys.count), dv.terms(keys.count),
                       nullptr};
        if (!try_cudnn(block)) return false;
        dq.add(queries);
        dk.add(keys);
        dv.add(keys);
      }
    }
    dq.copy_to(sequence.grads->q);
    dk.copy_to(sequence.grads->k);
    dv.copy_to(sequence.grads->v);
  }
  return true;
}

}  // namespace gradus::cuda::detail
