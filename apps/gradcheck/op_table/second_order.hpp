#pragma once

// An op's gradient as a function to check, whose own gradient is the op's second derivative.

#include "gradus/check/op_table/run.hpp"
#include "gradus/derivatives/grad.hpp"

namespace gradus::detail {

/// The gradients of Σ weights·(y + 1)² / 2, in one row. The square makes the op's incoming gradient depend on the
/// inputs too, so that a linear op has something to check.
template <Floating T, Device D>
Tensor<Wide<T>, D> op_gradient(const OpCase<T, D>& entry, const OpArguments<T, D>& x) {
  const GradMode recording(true);
  auto y = entry.op(x);
  if (!entry.has_gradient) return y;
  const auto weights = drawn_tensor<Wide<T>, D>(y.shape(), output_weights(y.shape(), x.draw), x.draw);
  const GradOptions<Wide<T>, D> options{
      .grad_outputs = {(y + 1) * weights}, .create_graph = true, .allow_unused = true};
  const auto narrow = grad(y, x.inputs, options);
  const auto wide = grad(y, x.wide, options);
  std::vector<Tensor<Wide<T>, D>> parts;
  for (std::size_t i = 0; i < wide.size(); ++i) {
    if (wide[i].defined() || narrow[i].defined())
      parts.push_back((wide[i].defined() ? wide[i] : cast<Wide<T>>(narrow[i])).flatten());
  }
  return cat(parts);
}

}  // namespace gradus::detail
