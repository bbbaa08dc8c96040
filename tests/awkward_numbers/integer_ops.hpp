#pragma once

// The ops that take integers or flags. The op table has only floating types.

#include <map>
#include <string>

#include "awkward_numbers/arrays.hpp"
#include "gradus/all_ops.hpp"

namespace gradus::testing {

/// Both inputs are matrices of one shape.
template <Element T>
using IntegerOp = Tensor<Index, Tested> (*)(const Tensor<T, Tested>& a, const Tensor<T, Tested>& b);

#define INTEGER_OP(name, ...)                                                                                \
  ops[name] = []([[maybe_unused]] const Tensor<T, Tested>& a, [[maybe_unused]] const Tensor<T, Tested>& b) { \
    return cast<Index>(__VA_ARGS__);                                                                         \
  }

template <Element T>
std::map<std::string, IntegerOp<T>> integer_ops() {
  std::map<std::string, IntegerOp<T>> ops;
  INTEGER_OP("sum", sum(a, 1));
  INTEGER_OP("less", a < b);
  INTEGER_OP("at most", a <= b);
  INTEGER_OP("equal", a == b);
  INTEGER_OP("unequal", a != b);
  INTEGER_OP("greater, number", a > std::numeric_limits<T>::max() - 1);
  INTEGER_OP("where", where(a > b, a, b));
  INTEGER_OP("masked_fill", masked_fill(a, a > b, std::numeric_limits<T>::max()));
  INTEGER_OP("tril", tril(a));
  INTEGER_OP("triu", triu(a));
  INTEGER_OP("cat", cat({a, b.transpose()}));
  INTEGER_OP("pad", pad(a, {1, 0}, std::numeric_limits<T>::max()));
  INTEGER_OP("gather", gather(a, 1, cast<Index>(a > b)));
  INTEGER_OP("index_select", index_select(a, 1, arange<Index, Tested>(a.size(1) - 1, -1, -1)));
  INTEGER_OP("index by mask", a[a > b]);
  INTEGER_OP("nonzero", nonzero(a));
  INTEGER_OP("one_hot", one_hot(sum(a > b, 1)));
  INTEGER_OP("bincount", bincount(sum(a < b, 0), 2));
  INTEGER_OP("flip", flip(a, {0, 1}));
  INTEGER_OP("roll", roll(a, 5));
  INTEGER_OP("cast, to i32", cast<std::int32_t>(a));
  INTEGER_OP("cast, to bool", cast<bool>(a));
  INTEGER_OP("cast, through double", cast<T>(cast<double>(a) * 0.75));
  INTEGER_OP("cast, through float", cast<T>(cast<float>(a) * 0.75));
  if constexpr (std::same_as<T, bool>) {
    INTEGER_OP("and", a & b);
    INTEGER_OP("or", a | b);
    INTEGER_OP("not", !a);
    INTEGER_OP("any", any(a, 1));
    INTEGER_OP("all", all(a, 1));
  } else {
    INTEGER_OP("neg", -a);
    INTEGER_OP("add", a + b);
    INTEGER_OP("sub", a - b);
    INTEGER_OP("mul", a * b);
    INTEGER_OP("numbers", 5 - (a * 3 + 2));
    INTEGER_OP("abs", abs(a));
    INTEGER_OP("sign", sign(a));
    INTEGER_OP("square", square(a));
    INTEGER_OP("maximum", maximum(a, b));
    INTEGER_OP("minimum", minimum(a, b));
    INTEGER_OP("clamp", clamp(a, -2, std::numeric_limits<T>::max() - 1));
    INTEGER_OP("clamp_min", clamp_min(a, 2));
    INTEGER_OP("floor_divide", floor_divide(a, where((b == -1) | (b == 0), 3, b)));
    INTEGER_OP("trunc_divide", trunc_divide(a, -7));
    INTEGER_OP("remainder", a % where(b == 0, -3, b));
    INTEGER_OP("fmod", fmod(a, -7));
    INTEGER_OP("prod", prod(sign(a) + 2 * sign(b), 1));
    INTEGER_OP("scatter_add", scatter_add(a, 1, cast<Index>(a > b), b));
    INTEGER_OP("cumsum", cumsum(a, 1));
    INTEGER_OP("max", max(b, 1));
    INTEGER_OP("min", min(b, 1));
    INTEGER_OP("argmax", argmax(maximum(a, b), 1));
    INTEGER_OP("argmin", argmin(minimum(a, b), 1));
    INTEGER_OP("topk", topk(b, 3).values);
    INTEGER_OP("sort", sort(maximum(a, b)).indices);
  }
  return ops;
}

#undef INTEGER_OP

}  // namespace gradus::testing
