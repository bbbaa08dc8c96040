#pragma once

// Adds a user's op to those that `gradcheck --ops` checks.

#include <algorithm>
#include <string_view>
#include <type_traits>
#include <vector>

#include "gradus/check/op_table/case.hpp"

namespace gradus {
namespace detail {

template <Floating T, Device D>
std::vector<OpCase<T, D>>& registered_ops() {
  static std::vector<OpCase<T, D>> all;
  return all;
}

template <Floating T, Device D, class Op>
typename OpCase<T, D>::Function as_case_function() {
  if constexpr (std::is_null_pointer_v<Op>) {
    return nullptr;
  } else {
    return [](const OpArguments<T, D>& x) { return cast<Wide<T>>(Op{}(x)); };
  }
}

}  // namespace detail

namespace check {

/// The range that an op's inputs are drawn from.
using Domain = detail::Domain;

/// `op` and `composed` are lambdas without captures that read their inputs as x[0], x[1], ... In `shapes`, commas
/// separate the inputs and each letter stands for a random size: "a w, w" is a matrix and a row. The strings must
/// be literals.
template <Floating T, Device D, std::default_initializable Op, std::default_initializable Composed = std::nullptr_t>
void register_op(const char* name, const char* shapes, Domain domain, Op /*op*/, Composed /*composed*/ = {}) {
  require(
      std::string_view(shapes).find_first_not_of("abcdefghijklmnopqrstuvwxyz123456789, ") == std::string_view::npos,
      "register_op", "shapes are written with small letters, digits, spaces and commas; got '{}' for {}", shapes,
      name);
  auto& all = detail::registered_ops<T, D>();
  std::erase_if(all, [&](const auto& entry) { return std::string_view(entry.name) == name; });
  all.push_back(
      {name, shapes, domain, detail::as_case_function<T, D, Op>(), detail::as_case_function<T, D, Composed>()});
}

}  // namespace check
}  // namespace gradus
