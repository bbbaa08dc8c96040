#pragma once

// Indexing: gather, index_select, index_sum and embedding. Gradients of a repeated index add up.

#include "gradus/autograd/shadow.hpp"
#include "gradus/kernels/select.hpp"
#include "gradus/ops/summation.hpp"

namespace gradus {
namespace detail {

/// The indices, contiguous and checked.
template <Device D>
Tensor<Index, D> checked_indices(const Tensor<Index, D>& indices, const IndexRange& range) {
  auto list = dense(indices);
  D::check_indices(list.data(), list.numel(), range);
  return list;
}

/// Sums y into zeros of `shape` along an axis. The indices are shaped like y, or are one list for all lines.
template <Floating T, Device D>
Tensor<T, D> scatter_lines(const Tensor<T, D>& y, int axis, const Tensor<Index, D>& indices, const Shape& shape) {
  const Lines lines = Lines::along(shape, axis);
  const auto sums = zeros<Wide<T>, D>(shape);
  const Index index_count = y.shape()[axis];
  D::for_each(lines.count(), index_count,
              ScatterLine<T>{sums.mutable_data(), indices.data(), dense(y).data(), lines, index_count,
                             indices.rank() == 1});
  return cast<T>(sums);
}

template <Element T, Device D>
Tensor<T, D> gather_lines(const char* op, const Tensor<T, D>& x, int axis, const Tensor<Index, D>& indices) {
  const Lines lines = Lines::along(x.shape(), axis);
  const auto list = checked_indices(indices, {op, lines.size});
  const Index index_count = list.shape()[list.rank() == 1 ? 0 : axis];
  auto y = Tensor<T, D>::empty(x.shape().with(axis, index_count));
  D::for_each(lines.count(), index_count,
              Gather<T>{dense(x).data(), list.data(), y.mutable_data(), lines, index_count, list.rank() == 1});
  return record(op, std::move(y), inputs(x), [axis, list = Saved(list)](const auto& dy, auto dx) {
    dx += scatter_lines(dy, axis, *list, dx.shape());
  });
}

/// Whole rows of a table, converted to T.
template <Floating T, WeightOf<T> W, Device D>
Tensor<T, D> gather_rows(const char* op, const Tensor<W, D>& table, const Tensor<Index, D>& ids,
                         const Shape& shape) {
  const Index rows = table.size(0), width = table.shape().product(1, table.rank());
  const auto list = checked_indices(ids, {op, rows});
  auto y = Tensor<T, D>::empty(shape);
  D::template rows<Wide<T>>(list.numel(), width,
                            GatherRows<W, T>{dense(table).data(), list.data(), y.mutable_data(), width, rows});
  return record(op, std::move(y), inputs(table), [=, list = Saved(list)](const auto& dy, auto dtable) {
    Tensor<Wide<T>, D> sums;
    if constexpr (std::same_as<W, Wide<T>>) {
      sums = dtable.accumulator();
    } else {
      sums = zeros<Wide<T>, D>(dtable.shape());
    }
    D::scatter_add(
        ScatterAdd<T, Wide<T>>{dense(dy).data(), list->data(), sums.mutable_data(), list->numel(), width, rows});
    if constexpr (!std::same_as<W, Wide<T>>) dtable += cast<W>(sums);
  });
}

}  // namespace detail

/// y[i, j, k] = x[i, indices[i, j, k], k] for axis 1. On the other axes, `indices` is no longer than x.
template <Element T, Device D>
Tensor<T, D> gather(const Tensor<T, D>& x, Index axis, const Tensor<Index, D>& indices) {
  const int along = detail::checked_axis("gather", axis, x.shape());
  Tensor<T, D> source = x;
  for (int other = 0; other < x.rank(); ++other) {
    require(indices.rank() == x.rank() && (other == along || indices.size(other) <= x.size(other)), "gather",
            "the indices must have the input's rank, and fit in it off axis {}; got {} for {}", axis,
            indices.shape(), x.shape());
    if (other != along && indices.size(other) < x.size(other)) source = source.slice(other, 0, indices.size(other));
  }
  return detail::gather_lines("gather", source, along, indices);
}

/// The listed positions of one axis.
template <Element T, Device D>
Tensor<T, D> index_select(const Tensor<T, D>& x, Index axis, const Tensor<Index, D>& indices) {
  const int along = detail::checked_axis("index_select", axis, x.shape());
  require(indices.rank() == 1, "index_select", "the indices must have one axis; got {}", indices.shape());
  if constexpr (Floating<T>) {
    if (along == 0 && x.rank() > 1)
      return detail::gather_rows<T>("index_select", x, indices, x.shape().with(0, indices.numel()));
  }
  return detail::gather_lines("index_select", x, along, indices);
}

/// The adjoint of `index_select`: an axis of `size` zeros, to whose position indices[j] is added x's position j.
template <Floating T, Device D>
Tensor<T, D> index_sum(const Tensor<T, D>& x, Index axis, const Tensor<Index, D>& indices, Index size) {
  const int along = detail::checked_axis("index_sum", axis, x.shape());
  require(indices.shape() == Shape{x.size(along)}, "index_sum",
          "each position of axis {} needs one index; got {} for {}", axis, indices.shape(), x.shape());
  const auto list = detail::checked_indices(indices, {"index_sum", size});
  return record("index_sum", detail::scatter_lines(x, along, list, x.shape().with(along, size)), inputs(x),
                [along, list = Saved(list)](const auto& dy, auto dx) { dx += index_select(dy, along, *list); });
}

/// [...] ids and a [vocabulary, dim] table give [..., dim]. `embedding<bf16>` reads a float table as bf16.
template <class As = void, Floating W, Device D>
auto embedding(const Tensor<Index, D>& ids, const Tensor<W, D>& table) {
  using T = std::conditional_t<std::is_void_v<As>, W, As>;
  require(table.rank() == 2, "embedding", "the table must have two axes; got {}", table.shape());
  return detail::gather_rows<T>("embedding", table, ids, ids.shape().inserted(ids.rank(), table.size(1)));
}

}  // namespace gradus
