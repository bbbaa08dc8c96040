#pragma once

// A functor's derivative as data. Calling it with Symbols in place of numbers writes down its operations, which
// derivatives/symbolic.hpp can then differentiate to any order.

#include <vector>

#include "gradus/kernels/real.hpp"

namespace gradus::detail {

/// A list of operations, each on the results of earlier ones. A condition is 1 or 0.
struct Formula {
  // clang-format off
  enum Op { kInput, kConstant, kAdd, kSubtract, kMultiply, kDivide, kPow, kLess, kLessOrEqual, kEqual, kSelect,
            kAbs, kSqrt, kExp, kExpm1, kLog, kLog1p, kSin, kCos, kTan, kTanh, kErf, kErfc, kSigmoid, kFloor, kCeil, kRint };
  // clang-format on

  struct Step {
    Op op;
    int a = -1, b = -1, c = -1;  // Earlier steps
    double number = 0;           // A constant, or an input's position
    bool operator==(const Step&) const = default;
  };

  const char* op_name;
  std::vector<Step> steps{};
  int result = -1;

  /// The formula that this thread's Symbols write to.
  static Formula*& traced() {
    thread_local Formula* formula = nullptr;
    return formula;
  }

  /// Returns the step's position. An equal earlier step is reused.
  [[gnu::cold, gnu::noinline]] int add(const Step& step) {
    int position = 0;
    for (const Step& earlier : steps) {
      if (earlier == step) return position;
      ++position;
    }
    steps.push_back(step);
    return position;
  }
};

[[noreturn]] inline void fail_to_trace(const char* op) {
  fail(op,
       "this op cannot be differentiated again; make its derivative a template over the number type, which "
       "branches with select and calls its maths functions unqualified");
}

namespace symbolic {

GRADUS_HOST_DEVICE int emit([[maybe_unused]] Formula::Step step) {
#ifdef __CUDA_ARCH__
  return 0;
#else
  return Formula::traced()->add(step);
#endif
}

struct Symbol {
  static constexpr bool kIsPack = true;
  int step = -1;

  Symbol() = default;
  GRADUS_HOST_DEVICE Symbol(Formula::Op op, int a, int b = -1, int c = -1, double number = 0)
      : step(emit({op, a, b, c, number})) {}
  template <Scalar Number>
  GRADUS_HOST_DEVICE Symbol(Number number) : Symbol(Formula::kConstant, -1, -1, -1, static_cast<double>(number)) {}

  static Symbol input(int position) { return {Formula::kInput, -1, -1, -1, static_cast<double>(position)}; }
};

struct Condition {
  Symbol flag;

  GRADUS_HOST_DEVICE explicit Condition(Symbol one_or_zero) : flag(one_or_zero) {}
};

template <class... X>
concept SomeSymbol = (std::same_as<X, Symbol> || ...) && ((std::same_as<X, Symbol> || Scalar<X>)&&...);

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and statements
#define GRADUS_SYMBOLIC_BINARY(Result, name, op, first, second)                  \
  template <class X, class Y>                                                    \
  requires SomeSymbol<X, Y> GRADUS_HOST_DEVICE Result name(X a, Y b) {           \
    return Result(Symbol(Formula::op, Symbol(first).step, Symbol(second).step)); \
  }
#define GRADUS_SYMBOLIC_UPDATE(name, op)            \
  template <class Y>                                \
  GRADUS_HOST_DEVICE Symbol& name(Symbol& a, Y b) { \
    return a = a op b;                              \
  }
#define GRADUS_SYMBOLIC_UNARY(name, op) \
  template <std::same_as<Symbol> X>     \
  GRADUS_HOST_DEVICE Symbol name(X x) { \
    return {Formula::op, x.step};       \
  }
// NOLINTEND(bugprone-macro-parentheses)

GRADUS_SYMBOLIC_BINARY(Symbol, operator+, kAdd, a, b)
GRADUS_SYMBOLIC_BINARY(Symbol, operator-, kSubtract, a, b)
GRADUS_SYMBOLIC_BINARY(Symbol, operator*, kMultiply, a, b)
GRADUS_SYMBOLIC_BINARY(Symbol, operator/, kDivide, a, b)
GRADUS_SYMBOLIC_BINARY(Symbol, pow, kPow, a, b)
GRADUS_SYMBOLIC_BINARY(Condition, operator<, kLess, a, b)
GRADUS_SYMBOLIC_BINARY(Condition, operator>, kLess, b, a)
GRADUS_SYMBOLIC_BINARY(Condition, operator<=, kLessOrEqual, a, b)
GRADUS_SYMBOLIC_BINARY(Condition, operator>=, kLessOrEqual, b, a)
GRADUS_SYMBOLIC_BINARY(Condition, operator==, kEqual, a, b)
GRADUS_SYMBOLIC_UPDATE(operator+=, +)
GRADUS_SYMBOLIC_UPDATE(operator-=, -)
GRADUS_SYMBOLIC_UPDATE(operator*=, *)
GRADUS_SYMBOLIC_UPDATE(operator/=, /)
GRADUS_SYMBOLIC_UNARY(abs, kAbs)
GRADUS_SYMBOLIC_UNARY(sqrt, kSqrt)
GRADUS_SYMBOLIC_UNARY(exp, kExp)
GRADUS_SYMBOLIC_UNARY(expm1, kExpm1)
GRADUS_SYMBOLIC_UNARY(log, kLog)
GRADUS_SYMBOLIC_UNARY(log1p, kLog1p)
GRADUS_SYMBOLIC_UNARY(sin, kSin)
GRADUS_SYMBOLIC_UNARY(cos, kCos)
GRADUS_SYMBOLIC_UNARY(tan, kTan)
GRADUS_SYMBOLIC_UNARY(tanh, kTanh)
GRADUS_SYMBOLIC_UNARY(erf, kErf)
GRADUS_SYMBOLIC_UNARY(erfc, kErfc)
GRADUS_SYMBOLIC_UNARY(floor, kFloor)
GRADUS_SYMBOLIC_UNARY(ceil, kCeil)
GRADUS_SYMBOLIC_UNARY(rint, kRint)

#undef GRADUS_SYMBOLIC_BINARY
#undef GRADUS_SYMBOLIC_UPDATE
#undef GRADUS_SYMBOLIC_UNARY

GRADUS_HOST_DEVICE Symbol operator-(Symbol x) { return x * -1; }
GRADUS_HOST_DEVICE Symbol multiply_add(Symbol a, Symbol b, Symbol c) { return a * b + c; }

// The general forms of these two have the right values, but their derivatives would be NaN or 0 at some points.
GRADUS_HOST_DEVICE Symbol sigmoid(Symbol x) { return {Formula::kSigmoid, x.step}; }
GRADUS_HOST_DEVICE Symbol flushed(Symbol x) { return x; }

GRADUS_HOST_DEVICE Symbol select(Condition condition, Symbol if_true, Symbol if_false) {
  return {Formula::kSelect, condition.flag.step, if_true.step, if_false.step};
}
template <std::same_as<Symbol> X>
GRADUS_HOST_DEVICE Symbol select(bool condition, X if_true, X if_false) {
  return condition ? if_true : if_false;
}

GRADUS_HOST_DEVICE Condition operator!(Condition a) { return Condition(1 - a.flag); }
GRADUS_HOST_DEVICE Condition operator&&(Condition a, Condition b) { return Condition(a.flag * b.flag); }
GRADUS_HOST_DEVICE Condition operator||(Condition a, Condition b) { return Condition(select(a, 1, b.flag)); }

template <class X, class Y>
requires SomeSymbol<X, Y> GRADUS_HOST_DEVICE Condition operator!=(X a, Y b) {
  return !(a == b);
}

}  // namespace symbolic

using symbolic::Symbol;

/// Adds what `write` computes to the formula, and makes that its result.
template <std::invocable Write>
Formula trace(Formula formula, Write write) {
  Formula::traced() = &formula;
  formula.result = Symbol(write()).step;
  Formula::traced() = nullptr;
  return formula;
}

}  // namespace gradus::detail

namespace gradus {
using detail::symbolic::select;  // For functors that qualify it
}  // namespace gradus
