#pragma once

// Comparisons give tensors of bool, which carry no gradient.

#include "gradus/ops/support/elementwise.hpp"
#include "gradus/ops/support/mismatch.hpp"

namespace gradus {
namespace detail {

struct Less {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R a, R b) {
    return indicator<R>(a < b);
  }
};
struct LessOrEqual {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R a, R b) {
    return indicator<R>(a <= b);
  }
};
struct Equal {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R a, R b) {
    return indicator<R>(a == b);
  }
};
struct NotEqual {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R a, R b) {
    return indicator<R>(a != b);
  }
};
struct IsNan {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x) const {
    return indicator<R>(is_nan(x));
  }
};
struct IsFinite {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x) const {
    return indicator<R>(is_finite(x));
  }
};

template <class Op, class A, class B>
auto compare(const A& a, const B& b) {
  if constexpr (AnyTensor<A> && AnyTensor<B>) {
    return map<bool>("compare", Value<Op>{}, a, b);
  } else {
    // The number is rounded as the tensor's elements were, so that x == 0.1 finds a stored 0.1.
    using T = typename std::conditional_t<AnyTensor<A>, A, B>::value_type;
    using Rounded = std::conditional_t<Floating<T>, T, Index>;
    using Functor = Value<BindScalar<Op, Wide<T>, AnyTensor<B>>>;
    if constexpr (AnyTensor<A>) {
      return map<bool>("compare", Functor{{Op{}, static_cast<Rounded>(b)}}, a);
    } else {
      return map<bool>("compare", Functor{{Op{}, static_cast<Rounded>(a)}}, b);
    }
  }
}

}  // namespace detail

template <class A, class B>
requires Operands<A, B> auto operator<(const A& a, const B& b) {
  return detail::compare<detail::Less>(a, b);
}

template <class A, class B>
requires Operands<A, B> auto operator<=(const A& a, const B& b) {
  return detail::compare<detail::LessOrEqual>(a, b);
}

template <class A, class B>
requires Operands<A, B> auto operator>(const A& a, const B& b) {
  return b < a;
}

template <class A, class B>
requires Operands<A, B> auto operator>=(const A& a, const B& b) {
  return b <= a;
}

template <class A, class B>
requires Operands<A, B> auto operator==(const A& a, const B& b) {
  return detail::compare<detail::Equal>(a, b);
}

template <class A, class B>
requires Operands<A, B> auto operator!=(const A& a, const B& b) {
  return detail::compare<detail::NotEqual>(a, b);
}

template <Device D>
Tensor<bool, D> operator&(const Tensor<bool, D>& a, const Tensor<bool, D>& b) {
  return detail::map<bool>("and", detail::Product{}, a, b);
}

template <Device D>
Tensor<bool, D> operator|(const Tensor<bool, D>& a, const Tensor<bool, D>& b) {
  return detail::map<bool>("or", detail::Sum{}, a, b);
}

template <Device D>
Tensor<bool, D> operator!(const Tensor<bool, D>& x) {
  return x == false;
}

template <Floating T, Device D>
Tensor<bool, D> isnan(const Tensor<T, D>& x) {
  return detail::map<bool>("isnan", detail::IsNan{}, x);
}

template <Floating T, Device D>
Tensor<bool, D> isfinite(const Tensor<T, D>& x) {
  return detail::map<bool>("isfinite", detail::IsFinite{}, x);
}

}  // namespace gradus
