#pragma once

// The op table's cases for matmul, einsum, linear and cross-entropy.

#include "gradus/check/op_table/case.hpp"
#include "gradus/ops/einsum.hpp"
#include "gradus/ops/fused/grouped_linear.hpp"
#include "gradus/ops/fused/linear.hpp"
#include "gradus/ops/fused/linear_cross_entropy.hpp"
#include "gradus/ops/matmul.hpp"

namespace gradus::detail {

template <Floating T, Device D>
std::vector<OpCase<T, D>> product_cases() {
  using enum Domain;
  static constexpr auto targets = [](const OpArguments<T, D>& x) { return x.indices("a b", x.draw.size('v')); };
  static constexpr auto some_ignored = [](const OpArguments<T, D>& x) {
    return where(x.flags("a b"), targets(x), -1);
  };
  static constexpr auto groups = [](const OpArguments<T, D>& x) {
    return std::vector<Index>{x[0].size(0) / 3, 0, x[0].size(0) - x[0].size(0) / 3};
  };
  return {
      {"matmul", "u v, v w", kAny, GRADUS_OP(matmul(x[0], x[1]))},
      {"matmul, batch and matrix", "a b v, v w", kAny, GRADUS_OP(matmul(x[0], x[1]))},
      {"matmul, broadcast batches", "a 1 c v, b v w", kAny, GRADUS_OP(matmul(x[0], x[1]))},
      {"matmul, vector on the left", "v, a v w", kAny, GRADUS_OP(matmul(x[0], x[1]))},
      {"matmul, vector on the right", "a u v, v", kAny, GRADUS_OP(matmul(x[0], x[1]))},
      {"matmul, two vectors", "v, v", kPositive, GRADUS_OP(matmul(x[0], x[1]))},
      {"einsum", "a u v, w v", kAny, GRADUS_OP(einsum("bij,kj->kbi", x[0], x[1]))},
      {"einsum, three operands", "a v, b v w, a w", kAny, GRADUS_OP(einsum("bn,anm,bm", x[0], x[1], x[2]))},
      {"einsum, diagonal and ellipsis", "a w w, 1 w", kAny, GRADUS_OP(einsum("...ii,...i->...", x[0], x[1]))},
      {"outer", "v, w", kAny, GRADUS_OP(outer(x[0], x[1]))},
      {"diagonal", "v a w", kAny, GRADUS_OP(diagonal(x[0], -1, 2, 0))},
      {"linear", "a b v, w v", kAny, GRADUS_FUSED_OP(linear(x[0], x[1]))},
      {"linear, one row", "v, w v, w", kAny, GRADUS_FUSED_OP(linear(x[0], x[1], x[2]))},
      {"linear, bias and residual", "u v, w v, w, u w", kAny,
       GRADUS_FUSED_OP(linear(x[0], x.wide[1], x.wide[2], x[3]))},
      {"grouped_linear", "u v, 3 w v", kAny, GRADUS_FUSED_OP(grouped_linear(x[0], x[1], groups(x)))},
      {"grouped_linear, two parts", "u w, 2 3 c w", kAny,
       GRADUS_FUSED_OP(grouped_linear(x[0], x.wide[1], groups(x)))},
      {"cross_entropy", "a b v", kAny, GRADUS_FUSED_OP(cross_entropy(x[0], targets(x)))},
      {"cross_entropy, sum", "a b v", kAny,
       GRADUS_FUSED_OP(cross_entropy(x[0], targets(x), {.reduce = Reduce::kSum}))},
      {"cross_entropy, each", "a b v", kAny,
       GRADUS_FUSED_OP(cross_entropy(x[0], some_ignored(x), {-1, Reduce::kNone}))},
      {"cross_entropy, ignored", "a b v", kAny, GRADUS_FUSED_OP(cross_entropy(x[0], some_ignored(x), {-1}))},
      {"cross_entropy, probabilities", "a w, a w", kUnit, GRADUS_OP(cross_entropy(x[0], x[1]))},
      {"linear_cross_entropy", "a b c, v c", kUnit,
       GRADUS_FUSED_OP(linear_cross_entropy(x[0], x.wide[1], targets(x)))},
      {"linear_cross_entropy, sum", "a b c, v c", kUnit,
       GRADUS_FUSED_OP(linear_cross_entropy(x[0], x[1], targets(x), {-1, Reduce::kSum}))},
      {"linear_cross_entropy, each", "a b c, 2v c", kUnit,
       GRADUS_FUSED_OP(linear_cross_entropy(x[0], x[1], targets(x), {-1, Reduce::kNone}, x.draw.size('v')))},
      {"linear_cross_entropy, ignored", "a b c, v c", kUnit,
       GRADUS_FUSED_OP(linear_cross_entropy(x[0], x.wide[1], some_ignored(x), {-1}))},
      {"linear_cross_entropy, padded", "a b c, 2v c", kUnit,
       GRADUS_FUSED_OP(linear_cross_entropy(x[0], x.wide[1], targets(x), {}, x.draw.size('v')))},
  };
}

}  // namespace gradus::detail
