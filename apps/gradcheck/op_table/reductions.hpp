#pragma once

// The op table's cases for reductions, scans, softmax and sorting.

#include "gradus/check/op_table/case.hpp"
#include "gradus/ops/extrema.hpp"
#include "gradus/ops/fused/softmax.hpp"
#include "gradus/ops/fused/vector_norm.hpp"
#include "gradus/ops/reduce.hpp"
#include "gradus/ops/scan.hpp"

namespace gradus::detail {

template <Floating T, Device D>
std::vector<OpCase<T, D>> reduction_cases() {
  using enum Domain;
  return {
      {"sum", "a b w", kAny, GRADUS_OP(sum(x[0]))},
      {"sum, last axis", "a w", kAny, GRADUS_OP(sum(x[0], -1))},
      {"sum, long first axis", "p w", kAny, GRADUS_OP(sum(x[0], 0, true))},
      {"sum, two axes", "a b w", kAny, GRADUS_OP(sum(x[0], {0, 2}))},
      {"mean", "a b w", kAny, GRADUS_OP(mean(x[0], 1))},
      {"var", "a b w", kAny, GRADUS_OP(var(x[0], {0, -1}))},
      {"var, biased", "a w", kAny, GRADUS_OP(var(x[0], -1, {.correction = 0, .keepdim = true}))},
      {"stddev", "a w", kAny, GRADUS_OP(stddev(x[0], 1))},
      {"norm", "a w", kAny, GRADUS_OP(norm(x[0], {0}))},
      {"vector_norm, 1", "a w", kAny, GRADUS_OP(vector_norm(x[0], 1))},
      {"vector_norm, 3", "a b w", kAny, GRADUS_OP(vector_norm(x[0], 3, {0, 2}, true))},
      {"vector_norm, -2", "3 w", kPositive, GRADUS_OP(vector_norm(x[0], -2, 0))},
      {"vector_norm, infinity", "3 w", kDistinct, GRADUS_OP(vector_norm(x[0], kInfinity<double>, 0))},
      {"vector_norm, 0", "a w", kAny, GRADUS_STEP_OP(vector_norm(x[0], 0, 1))},
      {"cumsum", "a b w", kAny, GRADUS_OP(cumsum(x[0], 1))},
      {"cumprod", "w a", kAny, GRADUS_OP(cumprod(x[0], 1))},
      {"prod", "a w", kAny, GRADUS_OP(prod(x[0], 0))},
      {"linear_recurrence", "a v w, a v w", kUnit, GRADUS_OP(linear_recurrence(x[0], x[1], 1))},
      {"linear_recurrence, last axis", "w, a w, a", kUnit, GRADUS_OP(linear_recurrence(x[0], x[1], -1, x[2]))},
      {"logsumexp", "a b w", kAny, GRADUS_OP(logsumexp(x[0], {0, 2}, true))},
      {"softmax", "a w", kAny, GRADUS_OP(softmax(x[0]))},
      {"softmax, first axis", "a b w", kAny, GRADUS_OP(softmax(x[0], 0))},
      {"log_softmax", "a w", kAny, GRADUS_OP(log_softmax(x[0]))},
      {"max", "a b w", kDistinct, GRADUS_OP(max(x[0], {0, 2}))},
      {"min", "a w", kDistinct, GRADUS_OP(min(x[0], 0, true))},
      {"topk", "a w", kDistinct, GRADUS_OP(topk(x[0], ceil_div(x.draw.size('w'), 3)).values)},
      {"sort", "w a", kDistinct, GRADUS_OP(sort(x[0], 0).values)},
      {"argmax", "a b w", kDistinct, GRADUS_STEP_OP(argmax(x[0], 1))},
      {"argmin", "a w", kDistinct, GRADUS_STEP_OP(argmin(x[0]))},
      {"any", "a w", kAny, GRADUS_STEP_OP(any(x[0] > 1, 0))},
      {"all", "a w", kAny, GRADUS_STEP_OP(all(x[0] < 1, 0))},
  };
}

}  // namespace gradus::detail
