#pragma once

// Indexing: gather, index_select, index_sum and embedding. Gradients of a repeated index add up.

#include "gradus/autograd/bf16_weights.hpp"
#include "gradus/kernels/select.hpp"
#include "gradus/ops/support/summation.hpp"

namespace gradus {
namespace detail {

/// The indices, contiguous and checked.
template <Device D>
Tensor<Index, D> checked_indices(const Tensor<Index, D>& indices, const IndexRange& range) {
  auto list = dense(indices);
  D::check_indices(list.data(), list.numel(), range);
  return list;
}

/// The indices are contiguous. They are shaped like what they pick, or are one list for all lines.
template <Device D>
Picks picks_of(const Shape& shape, int axis, const Tensor<Index, D>& indices, Index span) {
  const bool is_shared = indices.rank() == 1;
  return {Lines::along(shape, axis), indices.data(), indices.shape()[is_shared ? 0 : axis], is_shared,
          D::kIsHost ? span : 1};
}

template <bool kAdds, Element T, Element Target, Device D>
void scatter_into(const Tensor<Target, D>& target, int axis, const Tensor<Index, D>& indices,
                  const Tensor<T, D>& source) {
  const auto values = dense(source);
  const Scatter<T, kAdds> kernel{picks_of(target.shape(), axis, indices, 128), target.mutable_data(),
                                 values.data()};
  const Lines& lines = kernel.p.lines;
  D::for_each(lines.outer * kernel.spans(), kernel.p.count * smaller(lines.inner, kernel.p.span), kernel);
}

template <Element T, Device D>
Tensor<T, D> gather_lines(const char* op, const Tensor<T, D>& x, int axis, const Tensor<Index, D>& indices);

/// Sums y into zeros of `shape` along an axis, at checked indices. It and `gather_lines` are each other's gradient.
template <Numeric T, Device D>
Tensor<T, D> scatter_lines(const char* op, const Tensor<T, D>& y, int axis, const Tensor<Index, D>& indices,
                           const Shape& shape) {
  const auto sums = zeros<Wide<T>, D>(shape);
  scatter_into<true>(sums, axis, indices, y);
  return record(op, cast<T>(sums), inputs(y),
                differentiable([=, indices = Saved(indices)](const auto& dx, auto dy) {
                  dy += gather_lines(op, dx, axis, *indices);
                }));
}

template <Element T, Device D>
Tensor<T, D> gather_lines(const char* op, const Tensor<T, D>& x, int axis, const Tensor<Index, D>& indices) {
  const Picks picks = picks_of(x.shape(), axis, indices, 2048);
  const auto values = dense(x);
  auto y = Tensor<T, D>::empty(x.shape().with(axis, picks.count));
  const Gather<T> kernel{picks, values.data(), y.mutable_data()};
  D::for_each(picks.lines.outer * kernel.spans(), smaller(picks.span, picks.count * picks.lines.inner), kernel);
  return record(op, std::move(y), inputs(x), differentiable([=, indices = Saved(indices)](const auto& dy, auto dx) {
                  dx += scatter_lines(op, dy, axis, *indices, dx.shape());
                }));
}

template <Floating T, WeightOf<T> W, Device D>
Tensor<T, D> gather_rows(const char* op, const Tensor<W, D>& table, const Tensor<Index, D>& list,
                         const Shape& shape);

template <Floating T, Device D>
void add_rows(const Tensor<Wide<T>, D>& table, const Tensor<Index, D>& ids, const Tensor<T, D>& rows) {
  D::scatter_add(ScatterAdd<T, Wide<T>>{dense(rows).data(), ids.data(), table.mutable_data(), ids.numel(),
                                        table.shape().product(1, table.rank()), table.size(0)});
}

/// The same pair for whole rows, which move as vectors.
template <Floating T, Device D>
Tensor<T, D> scatter_rows(const char* op, const Tensor<T, D>& rows, const Tensor<Index, D>& ids,
                          const Shape& shape) {
  const auto sums = zeros<Wide<T>, D>(shape);
  add_rows(sums, ids, rows);
  return record(op, cast<T>(sums), inputs(rows),
                differentiable([op, ids = Saved(ids)](const auto& dtable, auto drows) {
                  drows += gather_rows<T>(op, dtable, *ids, drows.shape());
                }));
}

inline constexpr Index kNarrowestRow = 8;

/// With the axes after the indexed one as a row: the numbers of the rows that `indices` picks in all lines.
template <Device D>
Tensor<Index, D> row_numbers(const Lines& lines, const Tensor<Index, D>& indices) {
  return map<Index>("index", Sum{}, arithmetic_sequence<Index, D>(lines.outer, Index{0}, lines.size).unsqueeze(1),
                    indices);
}

/// Whole rows of a table, converted to T.
template <Floating T, WeightOf<T> W, Device D>
Tensor<T, D> gather_rows(const char* op, const Tensor<W, D>& table, const Tensor<Index, D>& list,
                         const Shape& shape) {
  const Index rows = table.size(0), width = table.shape().product(1, table.rank());
  auto y = Tensor<T, D>::empty(shape);
  D::template rows<Wide<T>>(list.numel(), width,
                            GatherRows<W, T>{dense(table).data(), list.data(), y.mutable_data(), width, rows});
  return record(op, std::move(y), inputs(table),
                differentiable([op, list = Saved(list)](const auto& dy, auto dtable) {
                  if constexpr (std::same_as<W, Wide<T>>) {
                    if (!creates_graph()) return add_rows(dtable.accumulator(), *list, dy);
                  }
                  dtable += scatter_rows(op, cast<W>(dy), *list, dtable.shape());
                }));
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
  return detail::gather_lines("gather", source, along, detail::checked_indices(indices, {"gather", x.size(along)}));
}

/// The listed positions of one axis.
template <Element T, Device D>
Tensor<T, D> index_select(const Tensor<T, D>& x, Index axis, const Tensor<Index, D>& indices) {
  const int along = detail::checked_axis("index_select", axis, x.shape());
  require(indices.rank() == 1, "index_select", "the indices must have one axis; got {}", indices.shape());
  const auto list = detail::checked_indices(indices, {"index_select", x.size(along)});
  if constexpr (Floating<T>) {
    const auto lines = detail::Lines::along(x.shape(), along);
    const Shape shape = x.shape().with(along, list.numel());
    if (along == 0 && x.rank() > 1) return detail::gather_rows<T>("index_select", x, list, shape);
    if (lines.inner >= detail::kNarrowestRow)
      return detail::gather_rows<T>("index_select", x.flatten(0, along), detail::row_numbers(lines, list), shape);
  }
  return detail::gather_lines("index_select", x, along, list);
}

/// The adjoint of `index_select`: an axis of `size` zeros, to whose position indices[j] is added x's position j.
template <Floating T, Device D>
Tensor<T, D> index_sum(const Tensor<T, D>& x, Index axis, const Tensor<Index, D>& indices, Index size) {
  const int along = detail::checked_axis("index_sum", axis, x.shape());
  require(indices.shape() == Shape{x.size(along)}, "index_sum",
          "each position of axis {} needs one index; got {} for {}", axis, indices.shape(), x.shape());
  const auto list = detail::checked_indices(indices, {"index_sum", size});
  const Shape shape = x.shape().with(along, size);
  const auto lines = detail::Lines::along(shape, along);
  if (lines.inner < detail::kNarrowestRow) return detail::scatter_lines("index_sum", x, along, list, shape);
  return detail::scatter_rows("index_sum", x, detail::row_numbers(lines, list), {lines.outer * size, lines.inner})
      .reshape(shape);
}

/// [...] ids and a [vocabulary, dim] table give [..., dim]. `embedding<bf16>` reads a float table as bf16.
template <class As = void, Floating W, Device D>
auto embedding(const Tensor<Index, D>& ids, const Tensor<W, D>& table) {
  using T = std::conditional_t<std::is_void_v<As>, W, As>;
  require(table.rank() == 2, "embedding", "the table must have two axes; got {}", table.shape());
  return detail::gather_rows<T>("embedding", table, detail::checked_indices(ids, {"embedding", table.size(0)}),
                                ids.shape().inserted(ids.rank(), table.size(1)));
}

}  // namespace gradus
