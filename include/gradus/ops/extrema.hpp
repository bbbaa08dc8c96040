#pragma once

// The largest and smallest elements. NaN counts as the largest, and ties go to the lower index.

#include "gradus/kernels/radix_sort.hpp"
#include "gradus/ops/compare.hpp"
#include "gradus/ops/index.hpp"
#include "gradus/ops/reduce.hpp"

namespace gradus {
namespace detail {

template <Element T, Device D>
Tensor<Index, D> topk_indices(const char* op, const Tensor<T, D>& x, Index k, Index axis, bool largest) {
  const Lines lines = Lines::along(x.shape(), checked_axis(op, axis, x.shape()));
  require(k >= 0 && k <= lines.size, op, "the axis must hold the {} elements asked for; got axis {} of {}", k, axis,
          x.shape());
  auto indices = Tensor<Index, D>::empty(x.shape().with(axis, k));
  const auto values = dense(x);
  const TopK<T> kernel{values.data(), indices.mutable_data(), lines, k, largest};
  if constexpr (D::kIsHost) {
    if (TopKBySorting<T>::is_faster(lines.size, k)) {
      D::for_each(lines.count(), lines.size, TopKBySorting<T>{kernel});
      return indices;
    }
  }
  D::for_each(lines.count(), lines.size, kernel);
  return indices;
}

/// Negation turns argmin into argmax and keeps a NaN, which both must return.
template <Numeric T, Device D>
Tensor<Index, D> extreme_index(const char* op, const Tensor<T, D>& x, Index axis, bool keepdim, bool largest) {
  const bool negates = Floating<T> && !largest;
  const auto index = topk_indices(op, negates ? -x.detach() : x, 1, axis, largest || negates);
  return keepdim ? index : index.squeeze(axis);
}

/// Elements other than the extreme get 0, even if `grad` is infinite. As in PyTorch, a NaN result makes every
/// gradient NaN.
struct ExtremeBackward {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x, R best, R grad) const {
    return select(x == best, grad, select(is_nan(best), best, R(0)));
  }
};

/// Tied elements share the gradient.
template <Numeric T, Device D>
Tensor<T, D> extreme(const char* op, const Tensor<T, D>& x, const Axes& axes, bool keepdim, bool largest) {
  const Reduction reduction(op, x.shape(), axes, keepdim);
  auto best = x.detach();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Unobserved scope;
    if (reduction.kept[axis] != x.size(axis))
      best = gather(best, axis, extreme_index(op, best, axis, true, largest));
  }
  if (best.shape() == x.shape()) best = best.clone();
  if constexpr (Floating<T>) {
    return record(op, best.reshape(reduction.result), inputs(x),
                  differentiable([x = Saved(x), best = Saved(best)](const auto& dy, auto dx) {
                    const auto is_extreme = cast<Wide<T>>(*x == *best);
                    const auto grad = cast<Wide<T>>(dy).reshape(best->shape()) / sum_to(is_extreme, best->shape());
                    if (creates_graph()) return dx += cast<T>(grad * is_extreme);
                    dx += map<T>("backward", ExtremeBackward{}, *x, *best, grad);
                  }));
  } else {
    return best.reshape(reduction.result);
  }
}

}  // namespace detail

template <Numeric T, Device D>
Tensor<T, D> max(const Tensor<T, D>& x, const Axes& axes = {}, bool keepdim = false) {
  return detail::extreme("max", x, axes, keepdim, true);
}

template <Numeric T, Device D>
Tensor<T, D> min(const Tensor<T, D>& x, const Axes& axes = {}, bool keepdim = false) {
  return detail::extreme("min", x, axes, keepdim, false);
}

template <Numeric T, Device D>
Tensor<Index, D> argmax(const Tensor<T, D>& x, Index axis, bool keepdim = false) {
  return detail::extreme_index("argmax", x, axis, keepdim, true);
}

template <Numeric T, Device D>
Tensor<Index, D> argmin(const Tensor<T, D>& x, Index axis, bool keepdim = false) {
  return detail::extreme_index("argmin", x, axis, keepdim, false);
}

/// The position in the flattened tensor.
template <Numeric T, Device D>
Tensor<Index, D> argmax(const Tensor<T, D>& x) {
  return argmax(x.detach().flatten(), 0);
}

template <Numeric T, Device D>
Tensor<Index, D> argmin(const Tensor<T, D>& x) {
  return argmin(x.detach().flatten(), 0);
}

template <Numeric T, Device D>
struct Ranked {
  Tensor<T, D> values;
  Tensor<Index, D> indices;
};

/// The k largest or smallest along an axis, in order.
template <Numeric T, Device D>
Ranked<T, D> topk(const Tensor<T, D>& x, Index k, Index axis = -1, bool largest = true) {
  const auto indices = detail::topk_indices("topk", x, k, axis, largest);
  return {gather(x, axis, indices), indices};
}

template <Numeric T, Device D, detail::NotWhole Number>
Ranked<T, D> topk(const Tensor<T, D>& /*x*/, Index /*k*/, Number /*axis*/) {
  static_assert(!detail::NotWhole<Number>, "the axis comes before `largest`, as in topk(x, k, -1, false)");
  return {};
}

template <Numeric T, Device D>
Ranked<T, D> sort(const Tensor<T, D>& x, Index axis = -1, bool descending = false) {
  return topk(x, x.size(axis), axis, descending);
}

template <Device D>
Tensor<bool, D> any(const Tensor<bool, D>& x, const Axes& axes = {}, bool keepdim = false) {
  return sum(x, axes, keepdim) > 0;
}

template <Device D>
Tensor<bool, D> all(const Tensor<bool, D>& x, const Axes& axes = {}, bool keepdim = false) {
  return !any(!x, axes, keepdim);
}

}  // namespace gradus
