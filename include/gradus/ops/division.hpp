#pragma once

// Division with rounding, and its remainders, for integers and floating-point numbers. Either operand may be a
// number.

#include "gradus/ops/compare.hpp"
#include "gradus/ops/creation.hpp"
#include "gradus/ops/operators.hpp"

namespace gradus {
namespace detail {

/// a = b·quotient + remainder, with the quotient rounded down if `floors`, and otherwise towards zero.
struct Division {
  bool floors, wants_remainder;

  GRADUS_HOST_DEVICE Index operator()(Index a, Index b) const {
    if (b == 0) return 0;
    // Dividing the most negative number by -1 would trap.
    if (b == -1) return wants_remainder ? 0 : static_cast<Index>(0 - static_cast<std::uint64_t>(a));
    const Index steps_down = floors && a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
    return wants_remainder ? a % b + steps_down * b : a / b - steps_down;
  }

  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R a, R b) const {
    const R ratio = a / b;
    if (!floors && !wants_remainder) return select(ratio < R(0), ceil(ratio), floor(ratio));
    const R rest = fmod(a, b);  // It is exact, and floor(a / b) is not.
    if (!floors) return rest;
    const auto steps_down = (rest < R(0) && b > R(0)) || (rest > R(0) && b < R(0));
    if (wants_remainder) return select(steps_down, rest + b, rest);
    const R quotient = rint((a - rest) / b) - indicator<R>(steps_down);
    return select(b == R(0), ratio, select(quotient == R(0), opaque(ratio) * opaque(R(0)), quotient));
  }
};

template <Numeric T, Device D>
Tensor<T, D> divided(const char* op, const Tensor<T, D>& a, const Tensor<T, D>& b, bool floors,
                     bool wants_remainder) {
  if constexpr (!Floating<T>) {
    const auto is_zero = copy_as<Index>(b == 0);
    D::check_indices(is_zero.data(), is_zero.numel(),
                     {.op = op, .limit = 1, .reason = "an integer cannot be divided by zero"});
  }
  auto y = map<T>(op, Division{floors, wants_remainder}, a, b);
  return record(op, std::move(y), inputs(a, b),
                differentiable([=, a = Saved(a), b = Saved(b)](const auto& dy, auto da, auto db) {
                  if (!wants_remainder) fail_without_gradient();
                  if (da) da += sum_to(dy, da.shape());
                  if (db) db += sum_to(-(dy * divided(op, a->detach(), b->detach(), floors, false)), db.shape());
                }));
}

template <class A, class B>
auto divided_operands(const char* op, const A& a, const B& b, bool floors, bool wants_remainder) {
  using X = TensorOf<A, B>;
  const auto as_tensor = []<class Y>(const Y& operand) -> X {
    if constexpr (AnyTensor<Y>) {
      return operand;
    } else {
      return X::empty({}).fill_(operand);
    }
  };
  return divided(op, as_tensor(a), as_tensor(b), floors, wants_remainder);
}

}  // namespace detail

/// a / b rounded down, as Python's `//`. It has no gradient, and nor has `trunc_divide`.
template <class A, class B>
requires Operands<A, B> auto floor_divide(const A& a, const B& b) {
  return detail::divided_operands("floor_divide", a, b, true, false);
}

/// a / b rounded towards zero, as C++ divides integers.
template <class A, class B>
requires Operands<A, B> auto trunc_divide(const A& a, const B& b) {
  return detail::divided_operands("trunc_divide", a, b, false, false);
}

/// What `floor_divide` leaves, which has the sign of b.
template <class A, class B>
requires Operands<A, B> auto remainder(const A& a, const B& b) {
  return detail::divided_operands("remainder", a, b, true, true);
}

/// What `trunc_divide` leaves, which has the sign of a.
template <class A, class B>
requires Operands<A, B> auto fmod(const A& a, const B& b) {
  return detail::divided_operands("fmod", a, b, false, true);
}

/// `remainder`, as in PyTorch and unlike C++.
template <class A, class B>
requires Operands<A, B> auto operator%(const A& a, const B& b) {
  return remainder(a, b);
}

}  // namespace gradus
