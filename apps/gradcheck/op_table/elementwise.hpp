#pragma once

// The op table's cases for elementwise ops and losses.

#include "gradus/check/op_table/case.hpp"
#include "gradus/ops/activation.hpp"
#include "gradus/ops/division.hpp"
#include "gradus/ops/loss.hpp"
#include "gradus/ops/math.hpp"
#include "gradus/ops/operators.hpp"
#include "gradus/ops/where.hpp"

namespace gradus::detail {

template <Floating T, Device D>
std::vector<OpCase<T, D>> elementwise_cases() {
  using enum Domain;
  return {
      {"abs", "a w", kAny, GRADUS_OP(abs(x[0]))},
      {"square", "a w", kAny, GRADUS_OP(square(x[0]))},
      {"exp", "a w", kAny, GRADUS_OP(exp(x[0]))},
      {"expm1", "a w", kAny, GRADUS_OP(expm1(x[0]))},
      {"sin", "a w", kAny, GRADUS_OP(sin(x[0]))},
      {"cos", "a w", kAny, GRADUS_OP(cos(x[0]))},
      {"tanh", "a w", kAny, GRADUS_OP(tanh(x[0]))},
      {"erf", "a w", kAny, GRADUS_OP(erf(x[0]))},
      {"sigmoid", "a w", kAny, GRADUS_OP(sigmoid(x[0]))},
      {"softplus", "a w", kAny, GRADUS_OP(softplus(x[0]))},
      {"relu", "a w", kAny, GRADUS_OP(relu(x[0]))},
      {"relu2", "a w", kAny, GRADUS_OP(relu2(x[0]))},
      {"silu", "a w", kAny, GRADUS_OP(silu(x[0]))},
      {"gelu", "a w", kAny, GRADUS_OP(gelu(x[0]))},
      {"gelu_tanh", "a w", kAny, GRADUS_OP(gelu_tanh(x[0]))},
      {"sqrt", "a w", kPositive, GRADUS_OP(sqrt(x[0]))},
      {"rsqrt", "a w", kPositive, GRADUS_OP(rsqrt(x[0]))},
      {"reciprocal", "a w", kPositive, GRADUS_OP(reciprocal(x[0]))},
      {"log", "a w", kPositive, GRADUS_OP(log(x[0]))},
      {"log1p", "a w", kPositive, GRADUS_OP(log1p(x[0]))},
      {"tan", "a w", kUnit, GRADUS_OP(tan(x[0]))},
      {"sign", "a w", kAny, GRADUS_STEP_OP(sign(x[0]))},
      {"floor", "a w", kAny, GRADUS_STEP_OP(floor(x[0]))},
      {"ceil", "a w", kAny, GRADUS_STEP_OP(ceil(x[0]))},
      {"round", "a w", kAny, GRADUS_STEP_OP(round(x[0]))},
      {"leaky_relu", "a w", kAny, GRADUS_OP(leaky_relu(x[0], 0.2))},
      {"elu", "a w", kAny, GRADUS_OP(elu(x[0], 0.7))},
      {"clamp", "a w", kAny, GRADUS_OP(clamp(x[0], -0.3, 0.7))},
      {"clamp_min", "a w", kAny, GRADUS_OP(clamp_min(x[0], -0.3))},
      {"clamp_max", "a w", kAny, GRADUS_OP(clamp(x[0], std::nullopt, 0.7))},
      {"floor_divide", "a w, w", kPositive, GRADUS_STEP_OP(floor_divide(x[0], x[1]))},
      {"trunc_divide", "a w", kAny, GRADUS_STEP_OP(trunc_divide(x[0], 0.375))},
      {"remainder", "a w, w", kPositive,
       GRADUS_OP(cast<T>(remainder(cast<Wide<T>>(x[0]) - 3.0001220703125, cast<Wide<T>>(x[1]))))},
      {"fmod", "a w", kAny, GRADUS_OP(fmod(cast<Wide<T>>(x[0]), 0.3751220703125))},
      {"neg", "a w", kAny, GRADUS_OP(-x[0])},
      {"add", "a w, a w", kAny, GRADUS_OP(x[0] + x[1])},
      {"add, broadcast", "a 1 w, b 1", kAny, GRADUS_OP(x[0] + x[1])},
      {"add, number", "a w", kAny, GRADUS_OP(2 + x[0])},
      {"sub", "a w, w", kAny, GRADUS_OP(x[0] - x[1])},
      {"sub, number", "a w", kAny, GRADUS_OP(x[0] - 2)},
      {"sub, from a number", "a w", kAny, GRADUS_OP(2 - x[0])},
      {"mul", "a 1, 1 w", kAny, GRADUS_OP(x[0] * x[1])},
      {"mul, scalar tensor", "a w, ", kPositive, GRADUS_OP(x[0] * x[1])},
      {"mul, by itself", "a w", kAny, GRADUS_OP(x[0] * x[0])},
      {"mul, number", "a w", kAny, GRADUS_OP(3 * x[0])},
      {"div", "a b w, b 1", kPositive, GRADUS_OP(x[0] / x[1])},
      {"div, by a number", "a w", kAny, GRADUS_OP(x[0] / 3)},
      {"div, of a number", "a w", kPositive, GRADUS_OP(3 / x[0])},
      {"pow", "a w, w", kPositive, GRADUS_OP(pow(x[0], x[1]))},
      {"pow, number as exponent", "a w", kAny, GRADUS_OP(pow(x[0], 3))},
      {"pow, number as base", "a w", kAny, GRADUS_OP(pow(1.5, x[0]))},
      {"maximum", "a w, w", kAny, GRADUS_OP(maximum(x[0], x[1]))},
      {"minimum", "a w, a 1", kAny, GRADUS_OP(minimum(x[0], x[1]))},
      {"maximum, number", "a w", kAny, GRADUS_OP(maximum(x[0], 0.3))},
      {"where", "a 1 w, b 1", kAny, GRADUS_OP(where(x.flags("b w"), x[0], x[1]))},
      {"masked_fill", "a w", kAny, GRADUS_OP(masked_fill(x[0], x.flags("w"), 2))},
      {"tril", "a b c", kAny, GRADUS_OP(tril(x[0], -1))},
      {"triu", "a w", kAny, GRADUS_OP(triu(x[0], 1))},
      {"cast", "a w", kAny, GRADUS_OP(cast<T>(cast<double>(x[0])))},
      {"dropout", "a w", kAny, GRADUS_OP(dropout(x[0], 0.3, x.rng()))},
      {"less, greater", "a w, w", kAny, GRADUS_STEP_OP((x[0] < x[1]) | (x[0] > 1))},
      {"at most, at least", "a w, w", kAny, GRADUS_STEP_OP((x[0] <= x[1]) & (x[0] >= -1))},
      {"equal, unequal", "a w, w", kAny, GRADUS_STEP_OP((round(x[0]) == round(x[1])) & (floor(x[0]) != 0))},
      {"isnan, isfinite", "a w", kAny, GRADUS_STEP_OP(isfinite(log(x[0])) & !isnan(log(x[0] - 1)))},
      {"mse_loss", "a w, a w", kAny, GRADUS_OP(mse_loss(x[0], x[1]))},
      {"mse_loss, sum", "a w, a w", kAny, GRADUS_OP(mse_loss(x[0], x[1], Reduce::kSum))},
      {"kl_div", "a w, a w", kUnit, GRADUS_OP(kl_div(x[0], x[1], {.batchmean = true}))},
      {"kl_div, log target", "a w, a w", kAny, GRADUS_OP(kl_div(x[0], x[1], {Reduce::kNone, true}))},
      {"binary_cross_entropy", "a w, a w", kUnit, GRADUS_OP(binary_cross_entropy(x[0], x[1], Reduce::kNone))},
      {"binary_cross_entropy_with_logits", "a w, a w", kAny,
       GRADUS_OP(binary_cross_entropy_with_logits(x[0], x[1]))},
      {"binary_cross_entropy_with_logits, each", "a w, a w", kAny,
       GRADUS_OP(binary_cross_entropy_with_logits(x[0], x[1], Reduce::kNone))},
  };
}

}  // namespace gradus::detail
