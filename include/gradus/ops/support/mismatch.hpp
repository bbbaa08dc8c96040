#pragma once

// Operands of mixed types or devices do not compile, nor does a fraction or a bool as a count or an axis. These
// overloads give one message, which says what to write.

#include "gradus/ops/support/elementwise.hpp"

namespace gradus {
namespace detail {

template <class A, class B>
concept TensorAndNumber = (AnyTensor<A> && Scalar<B>) || (Scalar<A> && AnyTensor<B>);

/// Two tensors of different types, or an integer tensor and a fraction.
template <class A, class B>
concept Mismatched = ((AnyTensor<A> && AnyTensor<B>) || TensorAndNumber<A, B>)&&!Operands<A, B>;

template <class A, class B>
using TensorOf = std::conditional_t<AnyTensor<A>, A, B>;

/// Operands that hold only bools, which have no arithmetic.
template <class A, class B>
concept OnlyMasks = Operands<A, B> && std::same_as<typename TensorOf<A, B>::value_type, bool>;

template <class A, class B>
constexpr void explain_mismatch() {
  if constexpr (OnlyMasks<A, B>) {
    static_assert(!OnlyMasks<A, B>, "a mask has no arithmetic; write cast<float>(mask), or use &, | and !");
  } else if constexpr (Operands<A, B>) {
    static_assert(!Operands<A, B>,
                  "this op needs floating-point tensors; write cast<float>(x), or divide with floor_divide");
  } else if constexpr (TensorAndNumber<A, B>) {
    static_assert(!TensorAndNumber<A, B>, "a tensor of integers cannot hold a fraction; write cast<float>(x)");
  } else if constexpr (!std::same_as<typename A::device_type, typename B::device_type>) {
    static_assert(std::same_as<A, B>,
                  "the tensors are on different devices; move one with to_device<Cuda>(x) or to_device<Cpu>(x)");
  } else {
    static_assert(std::same_as<A, B>,
                  "the tensors have different element types; convert one with cast<T>(x), as in cast<float>(x)");
  }
}

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a constraint
#define GRADUS_EXPLAIN_MISMATCH(name, ...)                                            \
  template <class A, class B>                                                         \
  requires(__VA_ARGS__) detail::TensorOf<A, B> name(const A& /*a*/, const B& /*b*/) { \
    detail::explain_mismatch<A, B>();                                                 \
    return {};                                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

GRADUS_EXPLAIN_MISMATCH(operator+, detail::Mismatched<A, B> || detail::OnlyMasks<A, B>)
GRADUS_EXPLAIN_MISMATCH(operator-, detail::Mismatched<A, B> || detail::OnlyMasks<A, B>)
GRADUS_EXPLAIN_MISMATCH(operator*, detail::Mismatched<A, B> || detail::OnlyMasks<A, B>)
GRADUS_EXPLAIN_MISMATCH(operator/, detail::Mismatched<A, B> ||
                                       (Operands<A, B> && !Floating<typename detail::TensorOf<A, B>::value_type>))
GRADUS_EXPLAIN_MISMATCH(operator<, detail::Mismatched<A, B>)
GRADUS_EXPLAIN_MISMATCH(operator<=, detail::Mismatched<A, B>)
GRADUS_EXPLAIN_MISMATCH(operator>, detail::Mismatched<A, B>)
GRADUS_EXPLAIN_MISMATCH(operator>=, detail::Mismatched<A, B>)
GRADUS_EXPLAIN_MISMATCH(operator==, detail::Mismatched<A, B>)
GRADUS_EXPLAIN_MISMATCH(operator!=, detail::Mismatched<A, B>)
GRADUS_EXPLAIN_MISMATCH(maximum, detail::Mismatched<A, B>)
GRADUS_EXPLAIN_MISMATCH(minimum, detail::Mismatched<A, B>)
GRADUS_EXPLAIN_MISMATCH(pow, detail::Mismatched<A, B>)
GRADUS_EXPLAIN_MISMATCH(matmul, AnyTensor<A>&& AnyTensor<B>&& detail::Mismatched<A, B>)

#undef GRADUS_EXPLAIN_MISMATCH

// For the ops whose second argument is a count or an axis
#define GRADUS_REQUIRE_WHOLE(name)                                                                 \
  template <AnyTensor X, detail::NotWhole Number, class... Rest>                                   \
  X name(const X& x, Number /*number*/, const Rest&... /*rest*/) {                                 \
    static_assert(!detail::NotWhole<Number>,                                                       \
                  "the second argument of " #name " is a count or an axis; write a whole number"); \
    return x;                                                                                      \
  }

GRADUS_REQUIRE_WHOLE(argmax)
GRADUS_REQUIRE_WHOLE(argmin)
GRADUS_REQUIRE_WHOLE(chunk)
GRADUS_REQUIRE_WHOLE(cumprod)
GRADUS_REQUIRE_WHOLE(cumsum)
GRADUS_REQUIRE_WHOLE(gather)
GRADUS_REQUIRE_WHOLE(index_select)
GRADUS_REQUIRE_WHOLE(log_softmax)
GRADUS_REQUIRE_WHOLE(one_hot)
GRADUS_REQUIRE_WHOLE(repeat_interleave)
GRADUS_REQUIRE_WHOLE(softmax)
GRADUS_REQUIRE_WHOLE(sort)
GRADUS_REQUIRE_WHOLE(split)
GRADUS_REQUIRE_WHOLE(topk)
GRADUS_REQUIRE_WHOLE(tril)
GRADUS_REQUIRE_WHOLE(triu)

#undef GRADUS_REQUIRE_WHOLE

}  // namespace gradus
