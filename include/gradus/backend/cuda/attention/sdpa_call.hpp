#pragma once

// Translates an attention problem into a call of cuDNN, which reads and writes the tensors in place.

#include <optional>

#include "gradus/backend/cuda/cudnn.hpp"
#include "gradus/backend/cuda/gemm.hpp"

namespace gradus::cuda::detail {

struct Interval {
  Index first, count;
};

/// One forward pass or, with `grads`, one backward pass.
template <Floating T>
struct SdpaCall {
  AttentionProblem<T> p;
  std::optional<AttentionGradients<T>> grads{};

  /// Some sequences with all their heads, or some key heads of one sequence. There must be no bias or dropout.
  SdpaCall slice(Interval sequences, Interval kv_heads) const {
    const Index group_size = p.heads / p.kv_heads, first_head = kv_heads.first * group_size;
    const auto advance = [&](Index head, auto&... tensors) {
      ((tensors.data = tensors.at(sequences.first, head, 0)), ...);
    };
    SdpaCall part = *this;
    part.p.batch = sequences.count;
    part.p.heads = kv_heads.count * group_size;
    part.p.kv_heads = kv_heads.count;
    part.p.log_sum += p.row(sequences.first, first_head, 0);
    advance(first_head, part.p.q, part.p.out);
    advance(kv_heads.first, part.p.k, part.p.v);
    if (part.grads) {
      advance(first_head, part.grads->out, part.grads->q);
      advance(kv_heads.first, part.grads->k, part.grads->v);
    }
    return part;
  }

  /// Calls `action(operand, heads)` for all operands but the statistics.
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

  cudnn::Sdpa describe(bool is_deterministic) const {
    const auto scale = static_cast<float>(p.scale);
    cudnn::Sdpa sdpa{p.batch, p.heads, p.kv_heads, p.queries, p.keys, p.head_dim, scale, p.diagonal == 0};
    sdpa.is_backward = grads.has_value();
    sdpa.is_deterministic = is_deterministic || !sdpa.is_backward;
    for_each_operand([&](cudnn::Operand operand, const auto& x) {
      sdpa.strides[operand] = {x.batch_stride, x.head_stride, x.time_stride, x.last_stride};
    });
    sdpa.strides[cudnn::kStats] = {p.heads * p.queries, p.queries, 1, 1};
    return sdpa;
  }

  /// Returns cuDNN's error, or an empty string. It converts between LogSum and cuDNN's statistics, so that either
  /// kernel's backward can follow either's forward.
  std::string execute(const cudnn::Plan& plan) const {
    using A = Wide<T>;
    const Shape rows{p.batch * p.heads * p.queries};
    const Buffer<A> stats(rows.numel());
    const Buffer<char> workspace(plan.workspace_bytes);
    A *const shift = reinterpret_cast<A*>(p.log_sum), *const rest = shift + 1;
    cudnn::Pointers pointers{};
    for_each_operand([&](cudnn::Operand operand, const auto& x) { pointers[operand] = const_cast<T*>(x.data); });
    pointers[cudnn::kStats] = stats.data();

    if (grads) {
      map<A>(rows, ScaledSum<A>{1}, Strided<A>{stats.data(), {1}}, Strided<const A>{shift, {2}},
             Strided<const A>{rest, {2}});
    }
    std::string error = plan.execute(pointers, workspace.data());
    if (!grads) {
      copy(rows, Strided<A>{shift, {2}}, Strided<const A>{stats.data(), {1}});
      clear(rows, Strided<A>{rest, {2}});
    }
    return error;
  }
};

}  // namespace gradus::cuda::detail
