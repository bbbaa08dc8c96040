#pragma once

// The op table's cases for attention.

#include "gradus/check/op_table/case.hpp"
#include "gradus/ops/fused/attention.hpp"

namespace gradus::detail {

template <Floating T, Device D>
std::vector<OpCase<T, D>> attention_cases() {
  using enum Domain;
  static constexpr auto unpacked = [](const Tensor<T, D>& qkv, const AttentionOptions<T, D>& options) {
    const auto [q, k, v] = unpack_qkv(qkv, 2);
    return composed::attention(q, k, v, options).transpose(1, 2);
  };
  return {
      {"attention", "a b u w, a b u w, a b u w", kAny, GRADUS_FUSED_OP(attention(x[0], x[1], x[2]))},
      {"attention, causal", "1 2 p w, 1 2 p w, 1 2 p w", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal = true}))},
      {"attention, grouped", "2 2b u a, 2 b u a, 2 b u a", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal = true}))},
      {"attention, other keys", "1 2 u a, 1 1 p a, 1 1 p a", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.scale = 0.3}))},
      {"attention, more keys", "1 2 u a, 1 1 p a, 1 1 p a", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal = true}))},
      {"attention, fewer keys", "1 2 p a, 1 1 u a, 1 1 u a", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal = true}))},
      {"attention, upper left", "1 2 u a, 1 1 p a, 1 1 p a", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal_upper_left = true}))},
      {"attention, upper left, fewer keys", "1 2 p a, 1 1 u a, 1 1 u a", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal_upper_left = true}))},
      {"attention, one query", "2 4 1 w, 2 2 p w, 2 2 p w", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal = true}))},
      {"attention, mask", "2 2 u a, 2 2 b a, 2 2 b a", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.mask = x.flags("2 1 u b")}))},
      {"attention, bias", "2 2 u a, 2 1 p a, 2 1 p a, 2 u p", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.bias = x[3]}))},
      {"attention, mask and bias", "1 2 u a, 1 2 v a, 1 2 v a, v", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal = true, .mask = x.flags("u v"), .bias = x[3]}))},
      {"attention, dropout", "2 2 u a, 2 1 p a, 2 1 p a", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal = true, .dropout = 0.25, .rng = x.rng()}))},
      {"attention, window", "1 2 p a, 1 1 p a, 1 1 p a", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal = true, .window = 9}))},
      {"attention, window, one query", "2 2 1 w, 2 1 p w, 2 1 p a", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal = true, .window = 9, .softcap = 2}))},
      {"attention, key ranges", "2 2 u a, 2 1 p a, 2 1 p a, p", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2],
                                 {.bias = x[3],
                                  .first_key = x.indices("2 u", x.draw.size('p')),
                                  .end_key = x.indices("u", x.draw.size('p')) + 9}))},
      {"attention, softcap", "1 2 u a, 1 2 p a, 1 2 p a, u p", kAny,
       GRADUS_FUSED_OP(attention(x[0], x[1], x[2], {.causal = true, .bias = x[3], .softcap = 2}))},
      {"attention, wider values", "1 2 u a, 1 1 p a, 1 1 p w", kAny, GRADUS_FUSED_OP(attention(x[0], x[1], x[2]))},
      {"packed_attention", "a u 8 w", kAny, GRADUS_OP(packed_attention(x[0], 2, {.causal = true})),
       GRADUS_OP(unpacked(x[0], {.causal = true}))},
      {"packed_attention, bias", "2 u 6 a, u u", kAny, GRADUS_OP(packed_attention(x[0], 2, {.bias = x[1]})),
       GRADUS_OP(unpacked(x[0], {.bias = x[1]}))},
  };
}

}  // namespace gradus::detail
