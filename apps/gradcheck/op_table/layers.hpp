#pragma once

// The op table's cases for norms, RoPE, token shift and gated activations.

#include "gradus/check/op_table/case.hpp"
#include "gradus/ops/fused/gated.hpp"
#include "gradus/ops/fused/norm.hpp"
#include "gradus/ops/fused/qk_norm.hpp"
#include "gradus/ops/fused/rope.hpp"
#include "gradus/ops/fused/token_shift.hpp"
#include "gradus/ops/indexing.hpp"

namespace gradus::detail {

template <Floating T, Device D>
std::vector<OpCase<T, D>> layer_cases() {
  using enum Domain;
  static constexpr auto angles = [](const OpArguments<T, D>& x) {
    return rope_table<Wide<T>, D>(x.draw.size('b') + 2, 2 * x.draw.size('w'), 100);
  };
  return {
      {"layer_norm", "a b w, w, w", kAny, GRADUS_FUSED_OP(layer_norm(x[0], x.wide[1], x.wide[2]))},
      {"layer_norm, no parameters", "a w", kAny, GRADUS_FUSED_OP(layer_norm(x[0], {}, {}, 0.1))},
      {"rms_norm", "v w, w", kAny, GRADUS_FUSED_OP(rms_norm(x[0], x.wide[1]))},
      {"rms_norm, no weight", "a w", kAny, GRADUS_FUSED_OP(rms_norm(x[0], {}, 0.1))},
      {"qk_norm", "v 5 w, w, w", kAny, GRADUS_FUSED_OP(qk_norm(x[0], 2, x.wide[1], x.wide[2], 0.1))},
      {"mean_and_deviation", "a b w", kAny, GRADUS_FUSED_OP(mean_and_deviation(x[0]))},
      {"rope", "a b c 2w", kAny, GRADUS_FUSED_OP(rope(x[0], angles(x)))},
      {"rope, some heads", "b 3 2w", kAny, GRADUS_FUSED_OP(rope(x[0], angles(x), 2))},
      {"rope, own positions", "a b c 2w", kAny,
       GRADUS_FUSED_OP(rope(x[0], angles(x)[x.indices("a b", x.draw.size('b') + 2)]))},
      {"token_shift", "a b w", kAny,
       GRADUS_FUSED_OP(token_shift(x[0], cast<Wide<T>>(x.flags("w")), x.flags("a b")))},
      {"gated", "a b 2w", kAny, GRADUS_FUSED_OP(gated(x[0]))},
      {"gated, gelu", "a 2w", kAny, GRADUS_FUSED_OP(gated<Gelu>(x[0]))},
      {"gated, relu", "a 2w", kAny, GRADUS_FUSED_OP(gated<Relu>(x[0]))},
      {"gated_branches", "a b 6w, a b 3", kAny, GRADUS_FUSED_OP(gated_branches(x[0], x.wide[1]))},
      {"gated_branches, mask", "v 6w, v 3, 3 w", kAny, GRADUS_FUSED_OP(gated_branches(x[0], x.wide[1], x.wide[2]))},
      {"gated_branches, sum", "v 6w, v 3, 3 w", kAny,
       GRADUS_FUSED_OP(gated_branches(x[0], x.wide[1], x.wide[2], Combine::kSum))},
  };
}

}  // namespace gradus::detail
