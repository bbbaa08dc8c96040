#pragma once

// The sums behind reductions and broadcasting. They accumulate in the wide type, in an order that depends only on
// the shape.

#include "gradus/kernels/reduce.hpp"
#include "gradus/ops/cast.hpp"
#include "gradus/ops/creation.hpp"

namespace gradus::detail {

/// Sums contiguous [outer, size, inner] to [outer · inner].
template <Floating T, Device D>
Tensor<Wide<T>, D> sum_lines(const Tensor<T, D>& x, Lines lines) {  // NOLINT(misc-no-recursion): logarithmic depth
  using A = Wide<T>;
  if (lines.size == 0 || lines.count() == 0) return zeros<A, D>({lines.count()});
  constexpr Index kRowsInPiece = D::kIsHost ? 32 : 64;
  const Index pieces = ceil_div(lines.size, lines.inner == 1 ? SumRowPieces<T>::kPiece : kRowsInPiece);
  auto sums = Tensor<A, D>::empty({lines.count() * pieces});
  if (lines.inner == 1) {
    D::template rows<A>(sums.numel(), lines.size / pieces,
                        SumRowPieces<T>{x.data(), sums.mutable_data(), lines.size, pieces});
  } else {
    const SumColumnPieces<T> kernel{x.data(), sums.mutable_data(), lines, pieces, kRowsInPiece};
    D::template rows<A>(lines.outer * pieces * kernel.spans(), lines.size / pieces * lines.inner / kernel.spans(),
                        kernel);
  }
  return pieces == 1 ? sums : sum_lines(sums, {lines.outer, pieces, lines.inner});
}

template <Element T, Device D>
requires(!Floating<T>) Tensor<Index, D> sum_lines(const Tensor<T, D>& x, Lines lines) {
  auto sums = Tensor<Index, D>::empty({lines.count()});
  D::for_each(lines.count(), lines.size, CountLine<T>{x.data(), sums.mutable_data(), lines});
  return sums;
}

/// Sums x down to a shape that broadcasts to x's.
template <Element T, Device D>
Tensor<Wide<T>, D> wide_sum_to(const Tensor<T, D>& x, const Shape& target) {
  Shape shape = x.shape();
  const auto is_summed = [&](int axis) {
    const int back = axis - shape.rank();
    return -back > target.rank() || target[back] == 1;
  };
  Tensor<Wide<T>, D> sums;
  for (int first = 0, last = 0; first < shape.rank(); first = last + 1) {
    for (last = first; last < shape.rank() && is_summed(last);) ++last;  // Neighbouring axes sum as one.
    const Lines lines{shape.product(0, first), shape.product(first, last), shape.product(last, shape.rank())};
    if (lines.size == 1) continue;
    sums = sums.defined() ? sum_lines(sums, lines) : sum_lines(dense(x), lines);
    for (int axis = first; axis < last; ++axis) shape[axis] = 1;
  }
  return (sums.defined() ? sums : copy_as<Wide<T>>(x)).reshape(target);
}

/// x broadcast to `shape`, as a view outside the graph.
template <Element T, Device D>
Tensor<T, D> broadcast_view(const Tensor<T, D>& x, const Shape& shape) {
  return Internals::view(x, shape, broadcast_strides(x.shape(), x.strides(), shape.rank()));
}

template <Floating T, Device D>
Tensor<T, D> sum_to(const Tensor<T, D>& x, const Shape& target);

// These two are each other's gradient.
template <Element T, Device D>
Tensor<T, D> expand(const Tensor<T, D>& x, const Shape& shape) {
  return record("broadcast_to", broadcast_view(x, shape), inputs(x),
                differentiable([](const auto& dy, auto dx) { dx += sum_to(dy, dx.shape()); }));
}

template <Floating T, Device D>
Tensor<T, D> sum_to(const Tensor<T, D>& x, const Shape& target) {
  if (x.shape() == target) return x;
  return record("sum", cast<T>(wide_sum_to(x, target)), inputs(x),
                differentiable([](const auto& dy, auto dx) { dx += expand(dy, dx.shape()); }));
}

/// Runs a row kernel that also adds to `width` column sums, and returns those.
template <std::floating_point A, Device D, class Kernel>
Tensor<A, D> rows_with_column_sums(Index rows, Index width, const Kernel& kernel) {
  using Strip = StripOfRows<A, Kernel>;
  const Index strips = ceil_div(rows, Strip::kRows);
  auto sums = Tensor<A, D>::empty({strips, width});
  D::template rows<A>(strips, Strip::kRows * width, Strip{kernel, sums.mutable_data(), rows, width});
  return sum_lines(sums, {1, strips, width});
}

/// How many rows lie along the last axis.
inline Index row_count(const char* op, const Shape& shape) {
  require(shape.rank() >= 1, op, "the input needs at least one axis; got {}", shape);
  return shape.product(0, shape.rank() - 1);
}

}  // namespace gradus::detail
