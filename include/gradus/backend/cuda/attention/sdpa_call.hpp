#pragma once

// Translates an attention problem into a call of cuDNN, which reads and writes the tensors in place.

#include <optional>

#include "gradus/backend/cuda/attention/sdpa_kernels.hpp"
#include "gradus/backend/cuda/cudnn.hpp"
#include "gradus/backend/cuda/gemm.hpp"
#include "gradus/backend/cuda/rows.hpp"

namespace gradus::cuda::detail {

struct Interval {
  Index first, count;
};

/// One forward pass or, with `grads`, one backward pass.
template <Floating T>
struct SdpaCall {
  AttentionProblem<T> p;
  std::optional<AttentionGradients<T>> grads{};
  Index first_score = 0;             // In the whole problem, of which this may be a part
  Index log_sum_stride = p.queries;  // From head to head

  /// Some sequences with all their heads, or some key heads of one sequence. There must be no bias.
  SdpaCall slice(Interval sequences, Interval kv_heads) const {
    const Index group_size = p.heads / p.kv_heads, first_head = kv_heads.first * group_size;
    const auto advance = [&](Index head, auto&... tensors) {
      ((tensors.data = tensors.at(sequences.first, head, 0)), ...);
    };
    SdpaCall part = *this;
    part.p.batch = sequences.count;
    part.p.heads = kv_heads.count * group_size;
    part.p.kv_heads = kv_heads.count;
    part.p.log_sum += (sequences.first * p.heads + first_head) * log_sum_stride;
    part.first_score += p.row(sequences.first, first_head, 0) * p.keys;
    for (const Index** limits : {&part.p.first_key, &part.p.end_key}) {
      if (*limits != nullptr) *limits += sequences.first * p.queries;
    }
    advance(first_head, part.p.q, part.p.out);
    advance(kv_heads.first, part.p.k, part.p.v);
    if (part.grads) {
      advance(first_head, part.grads->out, part.grads->q);
      advance(kv_heads.first, part.grads->k, part.grads->v);
    }
    return part;
  }

  /// Calls `action(operand, heads)` for q, k, v and the output, and for their gradients.
  template <class Action>
  void for_each_operand(Action action) const {
    action(cudnn::kQ, p.q);
    action(cudnn::kK, p.k);
    action(cudnn::kV, p.v);
    action(cudnn::kOut, p.out);
    if (!grads) return;
    action(cudnn::kGradOut, grads->out);
    action(cudnn::kGradQ, grads->q);
    action(cudnn::kGradK, grads->k);
    action(cudnn::kGradV, grads->v);
  }

  /// Whether the causal flag and the window leave something unsaid. Documents are such a case: cuDNN's own form for
  /// them has no deterministic backward before sm_90, and there its workspace grows with the most documents
  /// allowed.
  bool needs_mask() const {
    const bool is_whole = p.band(0).end == p.keys && p.band(p.queries - 1).first == 0;
    return p.first_key != nullptr || p.end_key != nullptr || (p.diagonal != 0 && !is_whole) ||
           (p.window > 0 && p.queries > p.keys);
  }
  Index mask_stride() const { return round_up(p.keys, 8); }

  cudnn::Sdpa describe(bool is_deterministic) const {
    const auto scale = static_cast<float>(p.scale);
    cudnn::Sdpa sdpa{p.batch, p.heads, p.kv_heads, p.queries, p.keys, p.head_dim, scale, p.diagonal == 0};
    sdpa.is_backward = grads.has_value();
    sdpa.is_deterministic = is_deterministic || !sdpa.is_backward;
    for_each_operand([&](cudnn::Operand operand, const auto& x) {
      sdpa.strides[operand] = {x.batch_stride, x.head_stride, x.time_stride, x.last_stride};
    });
    sdpa.strides[cudnn::kStats] = {p.heads * p.queries, p.queries, 1, 1};
    if (sdpa.is_causal && p.queries <= p.keys && p.window < p.queries) sdpa.window = p.window;
    sdpa.dropout = p.dropout.probability;
    sdpa.has_mask = needs_mask();
    sdpa.strides[cudnn::kMask] = {p.queries * mask_stride(), p.queries * mask_stride(), mask_stride(), 1};
    sdpa.strides[cudnn::kSeed] = sdpa.strides[cudnn::kOffset] = {1, 1, 1, 1};
    return sdpa;
  }

  /// Returns cuDNN's error, or an empty string.
  std::string execute(const cudnn::Plan& plan) const {
    using A = Wide<T>;
    const Index all_queries = p.batch * p.heads * p.queries;
    const Buffer<A> stats(all_queries);
    const Buffer<char> workspace(plan.workspace_bytes);
    cudnn::Pointers pointers{};
    for_each_operand([&](cudnn::Operand operand, const auto& x) { pointers[operand] = const_cast<T*>(x.data); });
    pointers[cudnn::kStats] = stats.data();

    std::optional<Buffer<T>> mask;
    if (needs_mask()) {
      pointers[cudnn::kMask] = mask.emplace(p.batch * p.queries * mask_stride()).data();
      rows<A>(p.batch * p.queries, mask_stride(), MaskOfRanges<T>{p, mask->data(), mask_stride()});
    }
    std::optional<Buffer<Index>> seeds;
    if (p.dropout.probability > 0) {
      Index *const seed = seeds.emplace(4).data(), *const offset = seed + 2;  // Each on 16 bytes
      for_each(1, SeedDropout{p.dropout, first_score, seed, offset});
      pointers[cudnn::kSeed] = seed;
      pointers[cudnn::kOffset] = offset;
    }

    if (grads) for_each(all_queries, GiveStatistics<A>{p.log_sum, stats.data(), p.queries, log_sum_stride});
    std::string error = plan.execute(pointers, workspace.data());
    if (!grads) for_each(all_queries, TakeStatistics<T>{p, stats.data()});
    return error;
  }
};

}  // namespace gradus::cuda::detail
