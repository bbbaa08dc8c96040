#pragma once

// softmax, log_softmax and logsumexp.

#include "gradus/kernels/softmax.hpp"
#include "gradus/ops/reduce.hpp"

namespace gradus {
namespace detail {

/// It is given the result in place of the input, which is not kept.
struct SoftmaxForm {
  bool is_log;
};

template <bool kLog, Floating T, Device D>
Tensor<T, D> softmax_of_rows(const char* op, const Tensor<T, D>& x) {
  const Index rows = row_count(op, x.shape()), width = x.size(-1);
  const auto y = Tensor<T, D>::empty(x.shape());
  D::template rows<Wide<T>>(rows, width, Softmax<T, kLog>{dense(x).data(), y.mutable_data(), width});
  return record(op, y, inputs(x), differentiable([=, y = Saved(y)](const auto& dy, auto dx) {
                  if (creates_graph()) return backward_through(SoftmaxForm{kLog}, dy, Operand{dx, *y});
                  D::template rows<Wide<T>>(
                      rows, width, SoftmaxBackward<T, kLog>{y->data(), dense(dy).data(), dx.destination(), width});
                }));
}

template <bool kLog, Floating T, Device D>
Tensor<T, D> softmax_along(const char* op, const Tensor<T, D>& x, Index axis) {
  if (checked_axis(op, axis, x.shape()) == x.rank() - 1) return softmax_of_rows<kLog>(op, x);
  return softmax_of_rows<kLog>(op, x.transpose(axis, -1)).transpose(axis, -1);
}

}  // namespace detail

template <Floating T, Device D>
Tensor<T, D> softmax(const Tensor<T, D>& x, Index axis = -1) {
  return detail::softmax_along<false>("softmax", x, axis);
}

template <Floating T, Device D>
Tensor<T, D> log_softmax(const Tensor<T, D>& x, Index axis = -1) {
  return detail::softmax_along<true>("log_softmax", x, axis);
}

/// ln Σ e^x, without overflow.
template <Floating T, Device D>
Tensor<T, D> logsumexp(const Tensor<T, D>& x, const Axes& axes = {}, bool keepdim = false) {
  const detail::Reduction reduction("logsumexp", x.shape(), axes, keepdim);
  Shape reduced_last;
  for (const bool is_reduced : {false, true}) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if ((reduction.kept[axis] != x.size(axis)) == is_reduced) reduced_last.push_back(axis);
    }
  }
  const Index count = reduction.result.numel(), width = reduction.count;
  const auto rows = x.permute(reduced_last).reshape({count, width}).contiguous();
  auto y = Tensor<T, D>::empty(reduction.result);
  D::template rows<Wide<T>>(count, width, detail::LogSumExp<T>{rows.data(), y.mutable_data(), width});
  return record("logsumexp", std::move(y), inputs(rows),
                differentiable([count, rows = Saved(rows)](const auto& dy, auto drows) {
                  drows += softmax(*rows) * dy.reshape({count, 1});
                }));
}

namespace detail {

/// x has the result's values. Log-probabilities are logits too, and probabilities are e^logits.
template <std::floating_point A, Device D>
Tensor<A, D> compose(const SoftmaxForm& form, const std::vector<Tensor<A, D>>& x) {
  if (form.is_log) return x[0] - log(sum(exp(x[0]), -1, true));
  const auto weights = x[0].detach() * exp(x[0] - x[0].detach());
  return weights / sum(weights, -1, true);
}

}  // namespace detail
}  // namespace gradus
