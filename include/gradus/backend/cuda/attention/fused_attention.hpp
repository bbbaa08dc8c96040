#pragma once

// Chooses between cuDNN's fused attention and the unfused kernel. The choice depends on shapes and settings, never
// on the data or on free memory, so that a resumed run repeats it.

#include <array>
#include <map>

#include "gradus/backend/cuda/attention/attention_kernel.hpp"
#include "gradus/backend/cuda/attention/sdpa_check.hpp"

namespace gradus::cuda::detail {

/// The most bytes of score gradients in one call of the deterministic backward. Tests lower it.
inline Index& sdpa_workspace_limit() {
  static Index bytes = Index{1} << 29;
  return bytes;
}

/// The deterministic backward keeps the gradient of every score in its workspace, in bf16.
template <Floating T>
Index score_bytes_per_kv_head(const AttentionProblem<T>& p) {
  return p.heads / p.kv_heads * p.queries * round_up(p.keys, 128) * 2;
}

template <Floating T>
bool keeps_scores(const SdpaCall<T>& call) {
  return call.grads && attention_state().kernel == AttentionKernel::kDeterministic;
}

/// Why cuDNN is not even asked, or null.
template <Floating T>
const char* why_not_fused(const SdpaCall<T>& call) {
  const AttentionProblem<T>& p = call.p;
  if (!cudnn::kIsLinked) return "this program was built without cuDNN";
  if (!std::same_as<T, bf16>) return "cuDNN needs bf16";
  if (p.bias.data != nullptr) return "there is a mask or a bias";
  if (p.window > 0 || p.first_key != nullptr || p.end_key != nullptr) return "there is a window or a range of keys";
  if (p.softcap > 0 || p.value_dim != p.head_dim) return "the scores are capped, or the values have another width";
  if (p.dropout.probability != 0) return "cuDNN's dropout would draw other random numbers";
  // A plan is compiled for one shape, and generation has a new length at every token.
  if (p.queries % 64 != 0 || p.keys % 64 != 0) return "the context is not a multiple of 64";
  if (p.diagonal != 0 && p.diagonal < p.keys - 1) return "the causal mask does not start at the first key";
  if (!(p.scale > 0 && std::isfinite(p.scale))) return "the scale is not a positive number";
  if (p.head_dim % 8 != 0) return "head_dim is not a multiple of 8";
  bool is_aligned = true;
  call.for_each_operand([&](cudnn::Operand /*operand*/, const auto& x) {
    is_aligned = is_aligned && reinterpret_cast<std::uintptr_t>(x.data) % 16 == 0;
    for (const Index stride : std::array{x.batch_stride, x.head_stride, x.time_stride})
      is_aligned = is_aligned && stride > 0 && stride % 8 == 0;
  });
  if (!is_aligned) return "q, k or v is broadcast, or not aligned to 16 bytes";
  if (keeps_scores(call) && score_bytes_per_kv_head(p) > sdpa_workspace_limit())
    return "the context is too long for the workspace of the deterministic backward";
  return nullptr;
}

/// How many key heads, counted over all sequences, one call of cuDNN may take.
template <Floating T>
Index kv_heads_per_call(const SdpaCall<T>& call) {
  const AttentionProblem<T>& p = call.p;
  if (!keeps_scores(call)) return p.batch * p.kv_heads;
  // No more than the unfused kernel's tiles, on which train::memory_need counts.
  const Index tile_bytes = p.batch * p.heads * TileLimits{}.queries * p.keys * 16;
  return larger(smaller(sdpa_workspace_limit(), tile_bytes) / score_bytes_per_kv_head(p), 1);
}

/// Never destroyed, because recorded graphs launch the plans' kernels. A refusal is kept too.
inline std::map<cudnn::Sdpa, cudnn::Plan>& sdpa_plans() {
  static auto* const plans = new std::map<cudnn::Sdpa, cudnn::Plan>;
  return *plans;
}

template <Floating T>
cudnn::Plan build_checked_plan(const cudnn::Sdpa& sdpa, const SdpaCall<T>& call) {
  cudnn::Plan plan = cudnn::build_plan(sdpa, Stream::instance().handle());
  if (!plan.error.empty() || !attention_state().checks_plans) return plan;
  const Index events = host_events();
  plan.error = check_plan(plan, sdpa, call);
  host_events() = events;     // The check is not repeated, so it must not keep Replay from recording the step.
  allocator().empty_cache();  // A recording could not free the check's buffers to make room.
  return plan;
}

/// False if the unfused kernel must do the work.
template <Floating T>
bool try_cudnn(const SdpaCall<T>& call) {
  AttentionState& state = attention_state();
  const cudnn::Sdpa sdpa = call.describe(state.kernel == AttentionKernel::kDeterministic);
  auto found = sdpa_plans().find(sdpa);
  if (found == sdpa_plans().end()) {
    if (Stream::instance().is_capturing) {
      state.report_fallback("a shape was first used while a graph was being recorded");
      return false;
    }
    found = sdpa_plans().emplace(sdpa, build_checked_plan(sdpa, call)).first;
  }
  const cudnn::Plan& plan = found->second;
  if (!plan.error.empty()) {
    state.report_fallback(plan.error);
    return false;
  }
  if (const std::string error = call.execute(plan); !error.empty()) throw DeviceError("attention", error);
  ++(call.grads ? state.report.fused_backward : state.report.fused_forward);
  return true;
}

template <Floating T>
void unfused_attention(const SdpaCall<T>& call) {
  const TiledAttention<T> tiled(call.p);
  if (call.grads) {
    tiled.backward(*call.grads);
  } else {
    tiled.forward();
  }
}

template <Floating T>
void attention(const SdpaCall<T>& call) {
  const AttentionProblem<T>& p = call.p;
  AttentionState& state = attention_state();
  const Index scores = p.batch * p.heads * p.queries * p.keys;
  if (state.kernel == AttentionKernel::kUnfused || scores * p.head_dim == 0) return unfused_attention(call);
  if (const char* reason = why_not_fused(call)) {
    // Reported only in training, and only if the user asked for speed or is losing much of it.
    const bool is_costly = std::same_as<T, bf16> && scores >= Index{1} << 24;
    if (call.grads && (is_costly || state.kernel == AttentionKernel::kFastest)) state.report_fallback(reason);
    return unfused_attention(call);
  }
  if constexpr (cudnn::kIsLinked && std::same_as<T, bf16>) {
    const auto even_share = [](Index total, Index most) { return ceil_div(total, ceil_div(total, most)); };
    const Index most = kv_heads_per_call(call);
    const Index sequences = even_share(p.batch, larger(most / p.kv_heads, 1)),
                kv_heads = even_share(p.kv_heads, most);
    for (Index sequence = 0; sequence < p.batch; sequence += sequences) {
      for (Index kv_head = 0; kv_head < p.kv_heads; kv_head += kv_heads) {
        const SdpaCall<T> part = call.slice({sequence, smaller(sequences, p.batch - sequence)},
                                            {kv_head, smaller(kv_heads, p.kv_heads - kv_head)});
        if (!try_cudnn(part)) unfused_attention(part);
      }
    }
  }
}

}  // namespace gradus::cuda::detail
