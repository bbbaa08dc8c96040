#pragma once

// The linear recurrence of state-space layers, and the products cumprod and prod.

#include <type_traits>

#include "gradus/kernels/product.hpp"
#include "gradus/ops/join.hpp"
#include "gradus/ops/reduce.hpp"

namespace gradus {
namespace detail {

/// h[t] = a[t]·h[t - 1] + b[t] along each line. Its adjoint runs backwards: h[t] = a[t + 1]·h[t + 1] + b[t].
template <Numeric T>
struct Recurrence {
  using Stored = T;
  static constexpr Index kColumns = 128;
  const T *a, *b;
  T* h;
  Wide<T>* state;  // One for each line, so that bf16 rounds only what it stores
  Lines lines;
  bool is_adjoint;

  GRADUS_HOST_DEVICE Index spans() const { return ceil_div(lines.inner, kColumns); }
  GRADUS_HOST_DEVICE Index offset(Index step) const {
    return (is_adjoint ? lines.size - 1 - step : step) * lines.inner;
  }
  GRADUS_HOST_DEVICE const T* factors() const { return a + (is_adjoint ? lines.inner : 0); }

  /// Neighbouring lines side by side.
  GRADUS_HOST_DEVICE void operator()(Index task, Team auto team) const {
    const Index column = task % spans() * kColumns, line = task / spans() * lines.inner + column;
    for (Index step = 0, start = lines.start(line, lines.size); step < lines.size; ++step) {
      const Index here = start + offset(step);
      team.each(smaller(kColumns, lines.inner - column), [&](auto at) {
        auto value = at.load(b + here);
        if (step > 0) value += at.load(factors() + here) * at.load(state + line);
        at.store(state + line, value);
        at.store(h + here, value);
      });
    }
  }

  /// One line.
  GRADUS_HOST_DEVICE void operator()(Index line) const {
    using A = Wide<T>;
    A value = 0;
    for (Index step = 0, start = lines.start(line, lines.size); step < lines.size; ++step) {
      const Index here = start + offset(step);
      value =
          step == 0 ? static_cast<A>(b[here]) : static_cast<A>(factors()[here]) * value + static_cast<A>(b[here]);
      h[here] = static_cast<T>(value);
    }
  }
};

/// a and b have one shape. With g the adjoint's result, db = g and da[t] = g[t]·h[t - 1].
template <Numeric T, Device D>
Tensor<T, D> recurrence(const char* op, const Tensor<T, D>& a, const Tensor<T, D>& b, int axis, bool is_adjoint) {
  const Lines lines = Lines::along(b.shape(), axis);
  const auto factors = dense(a), terms = dense(b), h = Tensor<T, D>::empty(b.shape());
  const auto state = Tensor<Wide<T>, D>::empty({lines.count()});
  const Recurrence<T> kernel{factors.data(),       terms.data(), h.mutable_data(),
                             state.mutable_data(), lines,        is_adjoint};
  if (!Floating<T> || !D::kIsHost || lines.inner < 4) {
    D::for_each(lines.count(), lines.size, kernel);
  } else if constexpr (Floating<T> && D::kIsHost) {
    D::template rows<Wide<T>>(lines.outer * kernel.spans(), lines.size * smaller(lines.inner, kernel.kColumns),
                              kernel);
  }
  return record(op, h, inputs(a, b),
                differentiable([=, a = Saved(a), h = Saved(h)](const auto& dh, auto da, auto db) {
                  const auto g = recurrence(op, *a, dh, axis, !is_adjoint);
                  if (da) {
                    const auto result = creates_graph() ? with_node(*h, *autograd_state().running_node) : *h;
                    const auto later = (is_adjoint ? result : g).slice(axis, 1, lines.size),
                               earlier = (is_adjoint ? g : result).slice(axis, 0, -1);
                    da += cat({zeros<T, D>(g.shape().with(axis, smaller(lines.size, 1))), later * earlier}, axis);
                  }
                  db += g;
                }));
}

/// For each element of x, [lines, size], the product of the others in its line, in differentiable ops.
template <Floating T, Device D>
Tensor<T, D> other_factors(const Tensor<T, D>& x) {
  const auto one = ones<T, D>({x.size(0), 1}), rest = zeros<T, D>({x.size(0), x.size(1) - 1});
  const auto before = recurrence("prod", cat({one, x.slice(1, 0, -1)}, 1), cat({one, rest}, 1), 1, false);
  return before * recurrence("prod", x, cat({rest, one}, 1), 1, true);
}

/// [lines, size] gives [lines, 1].
template <Numeric T, Device D>
Tensor<T, D> line_products(const Tensor<T, D>& x) {
  const Index lines = x.size(0), size = x.size(1);
  auto y = Tensor<T, D>::empty({lines, 1});
  D::for_each(lines, size, LineProduct<T>{dense(x).data(), nullptr, y.mutable_data(), size});
  return record(
      "prod", std::move(y), inputs(x), differentiable([=, x = Saved(x)](const auto& dy, auto dx) {
        if constexpr (Floating<T>) {
          if (creates_graph() && size > 0) return dx += dy * other_factors(*x);
        }
        const auto gradient = Tensor<T, D>::empty({lines, size});
        D::for_each(lines, size, LineProduct<T>{dense(*x).data(), dense(dy).data(), gradient.mutable_data(), size});
        dx += gradient;
      }));
}

}  // namespace detail

/// h[t] = a[t]·h[t - 1] + b[t] along an axis of the shape to which a and b broadcast. Before the first step, h is
/// `initial`, which broadcasts to that shape without the axis, or else 0.
template <Floating T, Device D>
Tensor<T, D> linear_recurrence(const Tensor<T, D>& a, const Tensor<T, D>& b, Index axis,
                               const std::type_identity_t<Tensor<T, D>>& initial = {}) {
  constexpr const char* kOp = "linear_recurrence";
  const Shape shape = detail::broadcast_shapes(kOp, a.shape(), b.shape());
  const int along = detail::checked_axis(kOp, axis, shape);
  const auto widened = [](const Tensor<T, D>& x, const Shape& to) {  // bf16 would round long products too much.
    return x.shape() == to ? cast<Wide<T>>(x) : broadcast_to(cast<Wide<T>>(x), to);
  };
  const auto factors = widened(a, shape);
  auto terms = widened(b, shape);
  if (initial.defined()) {
    detail::require_broadcasts_to(kOp, initial.shape(), shape.without(along));
    const auto carried = factors.slice(along, 0, 1) * widened(initial, shape.without(along)).unsqueeze(along);
    terms = cat({terms.slice(along, 0, 1) + carried, terms.slice(along, 1, shape[along])}, along);
  }
  return cast<T>(detail::recurrence(kOp, factors, terms, along, false));
}

/// It divides nowhere, so zeros have exact gradients. As in PyTorch, the running product is a double.
template <Numeric T, Device D>
Tensor<T, D> cumprod(const Tensor<T, D>& x, Index axis) {
  using A = std::conditional_t<Floating<T>, double, T>;
  const int along = detail::checked_axis("cumprod", axis, x.shape());
  const auto factors = cast<A>(x), rest = zeros<A, D>(x.shape().with(along, detail::larger(x.size(along) - 1, 0)));
  return cast<T>(
      detail::recurrence("cumprod", factors, cat({factors.slice(along, 0, 1), rest}, along), along, false));
}

/// It overflows or underflows only if the result does. Integers give Index.
template <Numeric T, Device D>
auto prod(const Tensor<T, D>& x, const Axes& axes = {}, bool keepdim = false) {
  const detail::Reduction reduction("prod", x.shape(), axes, keepdim);
  Axes order;  // The reduced axes go last.
  for (const bool is_kept : {true, false}) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if ((reduction.kept[axis] == x.size(axis)) == is_kept) order.push_back(axis);
    }
  }
  const auto factors = cast<std::conditional_t<Floating<T>, T, Index>>(x).permute(order);
  return detail::line_products(factors.reshape({reduction.kept.numel(), reduction.count}))
      .reshape(reduction.result);
}

}  // namespace gradus
