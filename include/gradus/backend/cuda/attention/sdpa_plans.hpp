#pragma once

// Builds, checks and keeps cuDNN's plans, and runs a problem in as many calls as its workspace needs.

#include <functional>
#include <map>

#include "gradus/backend/cuda/attention/attention_kernel.hpp"
#include "gradus/backend/cuda/attention/sdpa_check.hpp"

namespace gradus::cuda::detail {

/// Tests lower these.
struct SdpaLimits {
  Index workspace = Index{1} << 29;   ///< The most bytes of score gradients, or of a mask, in one call
  Index few_scores = Index{1} << 22;  ///< Below this, only the plainest problems are worth a plan.
};

inline SdpaLimits& sdpa_limits() {
  static SdpaLimits limits;
  return limits;
}

/// The deterministic backward keeps the gradient of every score in its workspace, in bf16.
template <Floating T>
Index score_bytes_per_kv_head(const AttentionProblem<T>& p) {
  return p.heads / p.kv_heads * p.queries * round_up(p.keys, 128) * 2;
}

/// A dropout mask depends on a score's place in its call, so both directions must be divided alike.
template <Floating T>
bool is_divided_by_scores(const SdpaCall<T>& call) {
  return call.p.dropout.probability > 0 ||
         (call.grads && attention_state().kernel == AttentionKernel::kDeterministic);
}

/// Whether `action(part)` holds for each of the calls that a problem takes. It stops at the first that fails.
template <Floating T>
bool all_parts(const SdpaCall<T>& call, const std::function<bool(const SdpaCall<T>&)>& action) {
  const AttentionProblem<T>& p = call.p;
  Index most = p.batch * p.kv_heads;  // Key heads, counted over all sequences
  if (is_divided_by_scores(call)) {
    // No more than the unfused kernel's tiles, on which the estimate of memory counts.
    const Index tile_bytes = p.batch * p.heads * TileLimits{}.queries * p.keys * 16;
    most = larger(smaller(sdpa_limits().workspace, tile_bytes) / score_bytes_per_kv_head(p), 1);
  } else if (call.needs_mask()) {
    most = larger(sdpa_limits().workspace / (p.queries * call.mask_stride() * 2), 1) * p.kv_heads;
  }
  const auto even_share = [](Index total, Index limit) { return ceil_div(total, ceil_div(total, limit)); };
  const Index sequences = even_share(p.batch, larger(most / p.kv_heads, 1)),
              kv_heads = even_share(p.kv_heads, most);
  for (Index sequence = 0; sequence < p.batch; sequence += sequences) {
    for (Index kv_head = 0; kv_head < p.kv_heads; kv_head += kv_heads) {
      if (!action(call.slice({sequence, smaller(sequences, p.batch - sequence)},
                             {kv_head, smaller(kv_heads, p.kv_heads - kv_head)})))
        return false;
    }
  }
  return true;
}

/// Never destroyed, because recorded graphs launch the plans' kernels. A refusal is kept too.
inline std::map<cudnn::Sdpa, cudnn::Plan>& sdpa_plans() {
  static auto* const plans = new std::map<cudnn::Sdpa, cudnn::Plan>;
  return *plans;
}

template <Floating T>
cudnn::Sdpa key_of(const SdpaCall<T>& call) {
  return call.describe(attention_state().kernel != AttentionKernel::kFastest);
}

template <Floating T>
cudnn::Plan build_checked_plan(const SdpaCall<T>& call) {
  const cudnn::Sdpa sdpa = key_of(call);
  cudnn::Plan plan = cudnn::build_plan(sdpa, Stream::instance().handle());
  if (!plan.error.empty() || !attention_state().checks_plans) return plan;
  const Index events = host_events();
  const bool needs_forward = call.grads && sdpa.dropout > 0;
  plan.error = check_plan(plan, needs_forward ? sdpa_plans().at(key_of(SdpaCall<T>{call.p})) : plan, sdpa, call);
  host_events() = events;     // The check is not repeated, so it must not keep Replay from recording the step.
  allocator().empty_cache();  // A recording could not free the check's buffers to make room.
  return plan;
}

/// Null, with the reason reported, if the unfused kernel must do the work. It may overwrite the call's outputs.
template <Floating T>
const cudnn::Plan* plan_for(const SdpaCall<T>& call) {
  auto found = sdpa_plans().find(key_of(call));
  if (found == sdpa_plans().end()) {
    if (Stream::instance().is_capturing) {
      attention_state().report_fallback("a shape was first used while a graph was being recorded");
      return nullptr;
    }
    found = sdpa_plans().emplace(key_of(call), build_checked_plan(call)).first;
  }
  if (found->second.error.empty()) return &found->second;
  attention_state().report_fallback(found->second.error);
  return nullptr;
}

/// Whether there is a plan for the backward of this forward call, with gradients that are laid out as its tensors.
template <Floating T>
bool has_backward_plan(SdpaCall<T> call) {
  const AttentionProblem<T>& p = call.p;
  const auto like = [](const Heads<const T>& x) {
    return Heads<T>{nullptr, x.batch_stride, x.head_stride, x.time_stride};
  };
  call.grads = {{nullptr, p.out.batch_stride, p.out.head_stride, p.out.time_stride},
                like(p.q),
                like(p.k),
                like(p.v),
                nullptr};
  const cudnn::Sdpa sdpa = key_of(call);
  if (sdpa_plans().contains(sdpa)) return plan_for(call) != nullptr;
  const Buffer<T> dq(sdpa.span(cudnn::kQ)), dk(sdpa.span(cudnn::kK)), dv(sdpa.span(cudnn::kV));  // For the check
  call.grads->q.data = dq.data();
  call.grads->k.data = dk.data();
  call.grads->v.data = dv.data();
  return plan_for(call) != nullptr;
}

/// False if the unfused kernel must do all the work.
template <Floating T>
bool try_cudnn(const SdpaCall<T>& call) {
  // The unfused kernel could not follow cuDNN's dropout in backward.
  const bool commits_backward = !call.grads && call.p.dropout.probability > 0;
  return all_parts<T>(call, [&](const SdpaCall<T>& part) {
    const cudnn::Plan* plan = plan_for(part);
    if (plan == nullptr || (commits_backward && !has_backward_plan(part))) return false;
    if (const std::string error = part.execute(*plan); !error.empty()) throw DeviceError("attention", error);
    ++(part.grads ? attention_state().report.fused_backward : attention_state().report.fused_forward);
    return true;
  });
}

}  // namespace gradus::cuda::detail
