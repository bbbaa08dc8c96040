#pragma once

// Turns a functor into a differentiable op on every device and type.
//
//   unary:   value(x), and derivative(x) = d value / dx
//   binary:  value(a, b), left_derivative(a, b) and right_derivative(a, b)
//
// Where the result does not depend on an input, as below relu's kink, the optional is_flat(x), left_is_flat(a, b)
// and right_is_flat(a, b) keep that input's gradient 0 even under an infinite or NaN incoming one.
//
// The functions may be static, or read the functor's fields. Backward through a functor with no derivative throws.
// Higher derivatives come from the first one; see kernels/formula.hpp.

#include "gradus/kernels/derivative.hpp"
#include "gradus/kernels/formula.hpp"
#include "gradus/ops/support/composed_form.hpp"

namespace gradus {
namespace detail {

template <class Op>
struct Value {
  Op op;
  template <Real... R>
  GRADUS_HOST_DEVICE auto operator()(R... x) const {
    return op.value(x...);
  }
};

template <class Op>
struct UnaryBackward {
  Op op;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R dy, R x) const {
    return times_derivative(op, dy, x);
  }
};

template <class Op, bool kLeft>
struct BinaryBackward {
  Op op;
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R dy, R a, R b) const {
    const R product = dy * opaque(partial_derivative_of<kLeft>(op, a, b));
    if constexpr (kLeft && requires { op.left_is_flat(a, b); }) {
      return select(op.left_is_flat(a, b), R(0), product);
    } else if constexpr (!kLeft && requires { op.right_is_flat(a, b); }) {
      return select(op.right_is_flat(a, b), R(0), product);
    } else {
      return product;
    }
  }
};

/// A binary functor with a plain number on one side.
template <class Op, Scalar A, bool kNumberIsLeft>
struct BindScalar {
  Op op;
  A number;

  template <Real R>
  GRADUS_HOST_DEVICE R value(R x) const {
    return kNumberIsLeft ? op.value(R(number), x) : op.value(x, R(number));
  }

  template <Real R>
  GRADUS_HOST_DEVICE R derivative(R x) const requires HasPartialDerivatives<Op, R> {
    return kNumberIsLeft ? partial_derivative_of<false>(op, R(number), x)
                         : partial_derivative_of<true>(op, x, R(number));
  }

  template <Real R>
  GRADUS_HOST_DEVICE auto is_flat(R x) const requires(kNumberIsLeft && requires { op.right_is_flat(x, x); }) {
    return op.right_is_flat(R(number), x);
  }

  template <Real R>
  GRADUS_HOST_DEVICE auto is_flat(R x) const requires(!kNumberIsLeft && requires { op.left_is_flat(x, x); }) {
    return op.left_is_flat(x, R(number));
  }
};

/// A number that may stand beside a tensor of T. An integer tensor would silently truncate a fraction.
template <class S, class T>
concept ScalarFor = Scalar<S> && (Floating<T> || std::integral<S>);

[[noreturn]] inline void fail_without_gradient() {
  fail(autograd_state().running_op,
       "this op has no gradient, but lies between a parameter and the loss; detach its input if that is meant");
}

/// For each input, its gradient as a formula in dy and the inputs.
struct ElementwiseForm {
  Formula gradients[2];
};

template <class Backward, int... kInput>
[[gnu::cold]] Formula trace_backward(const Backward& backward) {
  return trace({autograd_state().running_op}, [&] { return backward(Symbol::input(0), Symbol::input(kInput)...); });
}

template <class Op>
[[gnu::cold]] ElementwiseForm unary_form([[maybe_unused]] const Op& op) {
  if constexpr (HasDerivative<Op, Symbol>) return {{trace_backward<UnaryBackward<Op>, 1>({op}), {}}};
  fail_to_trace(autograd_state().running_op);
}

template <class Op>
[[gnu::cold]] ElementwiseForm binary_form([[maybe_unused]] const Op& op) {
  if constexpr (HasPartialDerivatives<Op, Symbol>)
    return {{trace_backward<BinaryBackward<Op, true>, 1, 2>({op}),
             trace_backward<BinaryBackward<Op, false>, 1, 2>({op})}};
  fail_to_trace(autograd_state().running_op);
}

}  // namespace detail

template <class Op, Numeric T, Device D>
Tensor<T, D> unary(const char* name, const Tensor<T, D>& x, Op op = {}) {
  return record(name, detail::map<T>(name, detail::Value<Op>{op}, x), inputs(x),
                differentiable([op, x = Saved(x)]([[maybe_unused]] const auto& dy, [[maybe_unused]] auto dx) {
                  if constexpr (detail::HasDerivative<Op, Wide<T>>) {
                    using namespace detail;
                    if (creates_graph()) return backward_through(unary_form(op), dy, Operand{dx, *x});
                    dx += map<T>("backward", UnaryBackward<Op>{op}, dy, *x);
                  } else {
                    static_cast<void>(op);
                    detail::fail_without_gradient();
                  }
                }));
}

template <class Op, Numeric T, Device D>
Tensor<T, D> binary(const char* name, const Tensor<T, D>& a, const Tensor<T, D>& b, Op op = {}) {
  return record(
      name, detail::map<T>(name, detail::Value<Op>{op}, a, b), inputs(a, b),
      differentiable([op, a = Saved(a), b = Saved(b)]([[maybe_unused]] const auto& dy, [[maybe_unused]] auto da,
                                                      [[maybe_unused]] auto db) {
        if constexpr (detail::HasPartialDerivatives<Op, Wide<T>>) {
          using namespace detail;
          if (creates_graph()) return backward_through(binary_form(op), dy, Operand{da, *a}, Operand{db, *b});
          if (da) da += sum_to(map<T>("backward", BinaryBackward<Op, true>{op}, dy, *a, *b), da.shape());
          if (db) db += sum_to(map<T>("backward", BinaryBackward<Op, false>{op}, dy, *a, *b), db.shape());
        } else {
          static_cast<void>(op);
          detail::fail_without_gradient();
        }
      }));
}

template <class Op, Numeric T, Device D>
Tensor<T, D> binary(const char* name, const Tensor<T, D>& a, detail::ScalarFor<T> auto b, Op op = {}) {
  return unary(name, a, detail::BindScalar<Op, Wide<T>, false>{op, static_cast<Wide<T>>(b)});
}

template <class Op, Numeric T, Device D>
Tensor<T, D> binary(const char* name, detail::ScalarFor<T> auto a, const Tensor<T, D>& b, Op op = {}) {
  return unary(name, b, detail::BindScalar<Op, Wide<T>, true>{op, static_cast<Wide<T>>(a)});
}

namespace detail {

template <class X>
inline constexpr bool kIsTensor = false;
template <Element T, Device D>
inline constexpr bool kIsTensor<Tensor<T, D>> = true;

}  // namespace detail

template <class X>
concept AnyTensor = detail::kIsTensor<X>;

/// Two tensors of one type on one device, or a tensor and a number in either order.
template <class A, class B>
concept Operands = (AnyTensor<A> && (std::same_as<A, B> || detail::ScalarFor<B, typename A::value_type>)) ||
                   (AnyTensor<B> && detail::ScalarFor<A, typename B::value_type>);

}  // namespace gradus
