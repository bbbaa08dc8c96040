#pragma once

// A Formula as an op on tensors. Its gradient is its symbolic derivative, which is a Formula again.

#include <optional>
#include <vector>

#include "gradus/ops/math.hpp"
#include "gradus/ops/operators.hpp"

namespace gradus::detail {

/// For each step, the last one that reads it; -1 if the result does not depend on it.
inline std::vector<int> last_uses(const Formula& formula) {
  std::vector<int> last(formula.steps.size(), -1);
  last[formula.result] = formula.result + 1;
  for (int i = formula.result; i >= 0; --i) {
    const Formula::Step& step = formula.steps[i];
    for (const int operand : {step.a, step.b, step.c}) {
      if (last[i] >= 0 && operand >= 0 && last[operand] < 0) last[operand] = i;
    }
  }
  return last;
}

/// ∂y/∂a for y = op(a) or op(a, b), or nothing where that is 0 throughout.
inline std::optional<Symbol> left_partial(Formula::Op op, Symbol a, Symbol b, Symbol y) {
  switch (op) {
    case Formula::kAdd:
    case Formula::kSubtract:
      return Symbol(1);
    case Formula::kMultiply:
      return b;
    case Formula::kDivide:
      return Divide::left_derivative(a, b);
    case Formula::kPow:
      return Power::left_derivative(a, b);
    case Formula::kAbs:
      return Abs::derivative(a);
    case Formula::kSqrt:
      return Sqrt::derivative(a);
    case Formula::kExp:
    case Formula::kExpm1:
      return exp(a);
    case Formula::kLog:
      return Log::derivative(a);
    case Formula::kLog1p:
      return Log1p::derivative(a);
    case Formula::kSin:
      return cos(a);
    case Formula::kCos:
      return -sin(a);
    case Formula::kTan:
      return 1 + y * y;
    case Formula::kTanh:
      return 1 - y * y;
    case Formula::kErf:
      return Erf::derivative(a);
    case Formula::kErfc:
      return -Erf::derivative(a);
    case Formula::kSigmoid:
      return y * sigmoid(-a);
    default:
      return std::nullopt;
  }
}

inline std::optional<Symbol> right_partial(Formula::Op op, Symbol a, Symbol b) {
  switch (op) {
    case Formula::kAdd:
      return Symbol(1);
    case Formula::kSubtract:
      return Symbol(-1);
    case Formula::kMultiply:
      return a;
    case Formula::kDivide:
      return Divide::right_derivative(a, b);
    case Formula::kPow:
      return Power::right_derivative(a, b);
    default:
      return std::nullopt;
  }
}

/// The derivative in one input, by the chain rule in forward mode. Only the chosen branch of a `select` counts, so
/// an infinity in the other does no harm.
[[gnu::cold]] inline Formula differentiate(const Formula& formula, int input) {
  return trace(formula, [&] {
    const auto symbol = [](int step) {
      Symbol x;
      x.step = step;
      return x;
    };
    std::vector<std::optional<Symbol>> derivatives(formula.steps.size());  // Nothing stands for 0.
    const auto derivative = [&](int step) { return step < 0 ? std::nullopt : derivatives[step]; };
    const std::vector<int> last = last_uses(formula);
    for (int i = 0; i <= formula.result; ++i) {
      const auto& [op, a, b, c, number] = formula.steps[i];
      if (last[i] < 0) continue;
      std::optional<Symbol>& total = derivatives[i];
      const auto add_term = [&](std::optional<Symbol> partial, Symbol inner) {
        if (partial) total = total ? *total + *partial * inner : *partial * inner;
      };
      if (op == Formula::kInput && number == input) total = Symbol(1);
      if (op == Formula::kSelect && (derivative(b) || derivative(c)))
        total = select(symbolic::Condition(symbol(a)), derivative(b).value_or(0), derivative(c).value_or(0));
      if (const auto inner = derivative(a)) add_term(left_partial(op, symbol(a), symbol(b), symbol(i)), *inner);
      if (const auto inner = derivative(b)) add_term(right_partial(op, symbol(a), symbol(b)), *inner);
    }
    return derivatives[formula.result].value_or(0);
  });
}

/// One kernel for every step.
struct ApplyStep {
  Formula::Op op;

  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R a, R b, R c) const {
    switch (op) {
      case Formula::kAdd:
        return a + b;
      case Formula::kSubtract:
        return a - b;
      case Formula::kMultiply:
        return a * b;
      case Formula::kDivide:
        return a / b;
      case Formula::kPow:
        return Power::value(a, b);
      case Formula::kLess:
        return indicator<R>(a < b);
      case Formula::kLessOrEqual:
        return indicator<R>(a <= b);
      case Formula::kEqual:
        return indicator<R>(a == b);
      case Formula::kSelect:
        return select(a != R(0), b, c);
      case Formula::kAbs:
        return abs(a);
      case Formula::kSqrt:
        return sqrt(a);
      case Formula::kExp:
        return exp(a);
      case Formula::kExpm1:
        return expm1(a);
      case Formula::kLog:
        return Log::value(a);
      case Formula::kLog1p:
        return log1p(a);
      case Formula::kSin:
        return sin(a);
      case Formula::kCos:
        return cos(a);
      case Formula::kTan:
        return tan(a);
      case Formula::kTanh:
        return tanh(a);
      case Formula::kErf:
        return erf(a);
      case Formula::kErfc:
        return erfc(a);
      case Formula::kSigmoid:
        return sigmoid(a);
      case Formula::kFloor:
        return floor(a);
      case Formula::kCeil:
        return ceil(a);
      default:
        return rint(a);
    }
  }
};

/// The formula at each element of its inputs, which broadcast to the first one's shape.
template <std::floating_point A, Device D>
Tensor<A, D> evaluate_formula(const Formula& formula, const std::vector<Tensor<A, D>>& inputs) {
  const std::vector<int> last = last_uses(formula);
  std::vector<Tensor<A, D>> values(last.size());
  const auto unused = zeros<A, D>({});
  for (int i = 0; i <= formula.result; ++i) {
    const auto& [op, a, b, c, number] = formula.steps[i];
    if (last[i] < 0) continue;
    if (op == Formula::kInput) {
      values[i] = inputs[static_cast<std::size_t>(number)].detach();
    } else if (op == Formula::kConstant) {
      values[i] = full<A, D>({}, number);
    } else {
      values[i] =
          map<A>(formula.op_name, ApplyStep{op}, values[a], b < 0 ? unused : values[b], c < 0 ? unused : values[c]);
    }
    for (const int operand : {a, b, c}) {
      if (operand >= 0 && last[operand] == i) values[operand] = {};
    }
  }
  return record_list(
      formula.op_name, broadcast_view(values[formula.result], inputs[0].shape()), inputs,
      differentiable([formula, saved = std::vector<Saved<A, D>>(inputs.begin(), inputs.end())](const auto& dy,
                                                                                               const auto& grads) {
        std::vector<Tensor<A, D>> x(saved.size());
        std::transform(saved.begin(), saved.end(), x.begin(), [](const auto& input) { return *input; });
        for (std::size_t i = 0; i < x.size(); ++i) {
          if (grads[i])
            grads[i] +=
                sum_to(dy * evaluate_formula(differentiate(formula, static_cast<int>(i)), x), grads[i].shape());
        }
      }));
}

}  // namespace gradus::detail
