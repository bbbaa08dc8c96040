#pragma once

// Chooses between cuDNN's fused attention and the unfused kernel. The choice depends on shapes and settings, never
// on the data or on free memory, so that a resumed run repeats it.

#include <array>

#include "gradus/backend/cuda/attention/sdpa_blocks.hpp"
#include "gradus/backend/cuda/attention/single_query.hpp"

namespace gradus::cuda::detail {

/// Why cuDNN is not even asked, or null.
template <Floating T>
const char* why_not_fused(const SdpaCall<T>& call) {
  const AttentionProblem<T>& p = call.p;
  if (!cudnn::kIsLinked) return "this program was built without cuDNN";
  if (!std::same_as<T, bf16>) return "cuDNN needs bf16";
  if (p.bias.data != nullptr) return "there is a mask or a bias";
  if (p.softcap > 0 || p.value_dim != p.head_dim) return "the scores are capped, or the values have another width";
  // A plan takes long to compile and fits one shape, and generation has a new length at every token.
  const bool is_plain = p.queries % 64 == 0 && p.keys % 64 == 0 && p.dropout.probability == 0;
  if (!is_plain && !(p.is_training && p.batch * p.heads * p.queries * p.keys >= sdpa_limits().few_scores))
    return "there are too few scores for a plan with dropout, or for a context that is no multiple of 64";
  if (p.dropout.probability > 0) {
    if (p.has_own_dropout == nullptr || p.dropout.probability == 1)
      return "dropout needs packed_attention, and a probability below 1";
    if (score_bytes_per_kv_head(p) > sdpa_limits().workspace) return "the context is too long for dropout";
    if (call.grads && !*p.has_own_dropout) return "the forward pass drew its dropout without cuDNN";
  }
  if (!(p.scale > 0 && std::isfinite(p.scale))) return "the scale is not a positive number";
  if (p.head_dim % 8 != 0) return "head_dim is not a multiple of 8";
  bool is_aligned = true;
  call.for_each_operand([&](cudnn::Operand /*operand*/, const auto& x) {
    is_aligned = is_aligned && reinterpret_cast<std::uintptr_t>(x.data) % 16 == 0;
    for (const Index stride : std::array{x.batch_stride, x.head_stride, x.time_stride})
      is_aligned = is_aligned && stride > 0 && stride % 8 == 0;
  });
  return is_aligned ? nullptr : "q, k or v is broadcast, or not aligned to 16 bytes";
}

template <Floating T>
bool try_fused_attention(const SdpaCall<T>& call) {
  const AttentionProblem<T>& p = call.p;
  AttentionState& state = attention_state();
  const Index scores = p.batch * p.heads * p.queries * p.keys;
  if (state.kernel == AttentionKernel::kUnfused || scores * p.head_dim == 0) return false;
  if (const char* reason = why_not_fused(call)) {
    // Reported only in training, and only if the user asked for speed or is losing much of it.
    const bool is_costly = std::same_as<T, bf16> && scores >= Index{1} << 24;
    if (call.grads && (is_costly || state.kernel == AttentionKernel::kFastest)) state.report_fallback(reason);
    return false;
  }
  if constexpr (cudnn::kIsLinked && std::same_as<T, bf16>) {
    const bool is_too_long = is_divided_by_scores(call) && score_bytes_per_kv_head(p) > sdpa_limits().workspace;
    return is_too_long ? try_cudnn_in_blocks(call) : try_cudnn(call);
  }
  return false;
}

template <Floating T>
void attention(const SdpaCall<T>& call) {
  const AttentionProblem<T>& p = call.p;
  if (!call.grads && try_single_query(p)) return;
  const bool is_fused = try_fused_attention(call);
  if (p.has_own_dropout != nullptr && p.dropout.probability > 0) {
    require(is_fused || !*p.has_own_dropout, "attention",
            "cuDNN drew the dropout in forward, so backward needs it too");
    *p.has_own_dropout = is_fused;
  }
  if (is_fused) return;
  const TiledAttention<T> tiled(p);
  if (call.grads) {
    tiled.backward(*call.grads);
  } else {
    tiled.forward();
  }
}

}  // namespace gradus::cuda::detail
