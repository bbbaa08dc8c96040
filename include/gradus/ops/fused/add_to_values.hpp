#pragma once

// Adds to the values of a packed QKV, without a pass over its queries and keys.

#include "gradus/ops/join.hpp"
#include "gradus/ops/operators.hpp"

namespace gradus::detail {

/// `extra` goes to the last columns. It works in place if nothing else holds `qkv`.
template <Floating T, Device D>
Tensor<T, D> add_to_values(Tensor<T, D> qkv, const Tensor<T, D>& extra) {
  const Index end = qkv.size(-1), first = end - extra.size(-1);
  if (is_unfused()) return cat({qkv.slice(-1, 0, first), qkv.slice(-1, first, end) + extra}, -1);
  auto y = Internals::is_exclusive(qkv) && autograd_state().observer == nullptr ? qkv.detach() : copy_as<T>(qkv);
  {
    const Unobserved scope;
    const auto values = y.slice(-1, first, end);
    map_into(values, Sum{}, values, extra);
  }
  return record("add_to_values", std::move(y), inputs(qkv, extra),
                differentiable([=](const auto& dy, auto dqkv, auto dextra) {
                  dextra += dy.slice(-1, first, end);
                  dqkv += dy;
                }));
}

}  // namespace gradus::detail
