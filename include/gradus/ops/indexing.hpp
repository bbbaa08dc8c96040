#pragma once

// Indexing by tensors and by masks, and writing by index: scatter, scatter_add and index_put. The writes return a
// new tensor. Where an index repeats, a write keeps the last value and a sum adds in order.
// An op whose result has a size that depends on values waits for the device, so a GPU cannot replay it.

#include <type_traits>
#include <vector>

#include "gradus/ops/extrema.hpp"
#include "gradus/ops/join.hpp"
#include "gradus/ops/where.hpp"

namespace gradus {
namespace detail {

/// With null `ends`, counts the true flags of each block. Otherwise it lists their positions.
struct ListFlags {
  static constexpr Index kBlock = 2048;
  const bool* flags;
  Index size;
  const Index* ends;  // Of each block's part of the list
  Index* out;

  GRADUS_HOST_DEVICE void operator()(Index block) const {
    const Index first = block * kBlock, last = smaller(first + kBlock, size);
    Index next = ends == nullptr || block == 0 ? 0 : ends[block - 1];
    if (ends == nullptr) {
      for (Index i = first; i < last; ++i) next += flags[i] ? 1 : 0;
      out[block] = next;
      return;
    }
    // Without a branch on the flag, which is unpredictable
    for (Index i = first, end = ends[block]; next < end; ++i) {
      out[next] = i;
      next += flags[i] ? 1 : 0;
    }
  }
};

/// The positions of the true elements in the flattened mask.
template <Device D>
Tensor<Index, D> flat_nonzero(const Tensor<bool, D>& mask) {
  const auto flags = dense(mask);
  const auto counts = Tensor<Index, D>::empty({ceil_div(mask.numel(), ListFlags::kBlock)});
  D::for_each(counts.numel(), ListFlags::kBlock,
              ListFlags{flags.data(), mask.numel(), nullptr, counts.mutable_data()});
  const auto ends = cumsum(counts, 0);
  auto positions = Tensor<Index, D>::empty({ends.numel() == 0 ? 0 : ends.at({-1})});
  D::for_each(counts.numel(), ListFlags::kBlock,
              ListFlags{flags.data(), mask.numel(), ends.data(), positions.mutable_data()});
  return positions;
}

struct Unravel {
  const Index* flat;
  Index* positions;
  int rank;
  Index sizes[kMaxRank];

  GRADUS_HOST_DEVICE void operator()(Index i) const {
    Index rest = flat[i];
    for (int axis = rank - 1; axis > 0; rest /= sizes[axis--]) positions[i * rank + axis] = rest % sizes[axis];
    if (rank > 0) positions[i * rank] = rest;
  }
};

/// A negative index counts from the end. One that is out of range stays as it is, for the error.
struct WrapIndex {
  Index size;
  GRADUS_HOST_DEVICE Index operator()(Index index) const {
    return index < 0 && index >= -size ? index + size : index;
  }
};

/// Some positions of a tensor's first axes, as row numbers in its view as [rows, other axes...].
template <Device D>
struct Selection {
  Tensor<Index, D> rows;  // One axis
  Shape table, result;

  Selection(const char* op, const Shape& shape, const std::vector<Tensor<Index, D>>& indices) {
    require(!indices.empty() && std::ssize(indices) <= shape.rank(), op,
            "there must be 1 to {} index tensors for {}; got {}", shape.rank(), shape, indices.size());
    for (int axis = 0; const auto& index : indices) {
      const Index size = shape[axis++];
      const auto wrapped = checked_indices(map<Index>(op, WrapIndex{size}, index), {op, size});
      rows = rows.defined() ? map<Index>(op, Sum{}, rows * size, wrapped) : wrapped;
    }
    finish(shape, static_cast<int>(indices.size()));
  }

  Selection(const char* op, const Shape& shape, const Tensor<bool, D>& mask) {
    require(mask.rank() <= shape.rank() && std::equal(mask.shape().begin(), mask.shape().end(), shape.begin()), op,
            "a mask must have the shape of the first axes; got {} for {}", mask.shape(), shape);
    rows = flat_nonzero(mask);
    finish(shape, mask.rank());
  }

 private:
  void finish(const Shape& shape, int indexed) {
    table = {shape.product(0, indexed)};
    result = rows.shape();
    rows = rows.flatten();
    for (int axis = indexed; axis < shape.rank(); ++axis) {
      table.push_back(shape[axis]);
      result.push_back(shape[axis]);
    }
  }
};

template <Element T, Device D>
Tensor<T, D> selected(const Tensor<T, D>& x, const Selection<D>& selection) {
  return index_select(x.reshape(selection.table), 0, selection.rows).reshape(selection.result);
}

/// For each value that is written at `indices`, whether no later one takes its place.
template <Device D>
Tensor<bool, D> stays(const Shape& target, int axis, const Tensor<Index, D>& indices, const Shape& values) {
  const Shape line = Shape::filled(values.rank(), 1).with(axis, values[axis]);
  const bool is_shared = indices.rank() == 1;
  const auto turns = expand(arange<Index, D>(values[axis]).reshape(line), is_shared ? line : values);
  const auto last = Tensor<Index, D>::empty(is_shared ? line.with(axis, target[axis]) : target);
  scatter_into<false>(last, axis, indices, turns);
  return gather_lines("gather", last, axis, indices) == turns;
}

/// x with `values` written at checked indices. A value that a later one overwrites gets no gradient.
template <Element T, Device D>
Tensor<T, D> overwritten(const char* op, const Tensor<T, D>& x, int axis, const Tensor<Index, D>& indices,
                         const Tensor<T, D>& values) {
  auto y = copy_as<T>(x);
  scatter_into<false>(y, axis, indices, values);
  return record(op, std::move(y), inputs(x, values),
                differentiable([=, indices = Saved(indices)](const auto& dy, auto dx, auto dvalues) {
                  if (dvalues)
                    dvalues += where(stays(dy.shape(), axis, *indices, dvalues.shape()),
                                     gather_lines(op, dy, axis, *indices), zeros<T, D>({}));
                  if (dx) dx += overwritten(op, dy, axis, *indices, zeros<T, D>(dvalues.shape()));
                }));
}

template <Element T, Device D>
Tensor<T, D> put(const Tensor<T, D>& x, const Selection<D>& selection, const Tensor<T, D>& values,
                 bool accumulate) {
  require_broadcasts_to("index_put", values.shape(), selection.result);
  const auto rows = expand(values, selection.result).reshape(selection.table.with(0, selection.rows.numel()));
  if (!accumulate)
    return overwritten("index_put", x.reshape(selection.table), 0, selection.rows, rows).reshape(x.shape());
  if constexpr (Floating<T>) {
    return x + index_sum(rows, 0, selection.rows, selection.table[0]).reshape(x.shape());
  } else if constexpr (Numeric<T>) {
    return x + scatter_lines("index_put", rows, 0, selection.rows, selection.table).reshape(x.shape());
  } else {
    fail("index_put", "a mask cannot accumulate");
  }
}

/// Calls write(the part of x that the indices reach, axis, indices, their part of the source), and keeps x's rest.
template <Element T, Device D, class Write>
Tensor<T, D> scattered(const char* op, const Tensor<T, D>& x, Index axis, const Tensor<Index, D>& indices,
                       Tensor<T, D> source, Write write) {
  const int along = checked_axis(op, axis, x.shape());
  std::vector<std::pair<int, Tensor<T, D>>> rests;
  Tensor<T, D> part = x;
  for (int other = 0; other < x.rank(); ++other) {
    require(indices.rank() == x.rank() && source.rank() == x.rank() && indices.size(other) <= source.size(other) &&
                (other == along || indices.size(other) <= x.size(other)),
            op, "the indices must fit in the source, and in the input off axis {}; got {} for {} and {}", axis,
            indices.shape(), source.shape(), x.shape());
    const Index reach = indices.size(other);
    if (reach < source.size(other)) source = source.slice(other, 0, reach);
    if (other == along || reach == x.size(other)) continue;
    rests.emplace_back(other, part.slice(other, reach, x.size(other)));
    part = part.slice(other, 0, reach);
  }
  Tensor<T, D> y = write(part, along, checked_indices(indices, {op, x.size(along)}), source);
  for (auto rest = rests.rbegin(); rest != rests.rend(); ++rest) y = cat({y, rest->second}, rest->first);
  return y;
}

template <Device D>
using IndexList = std::type_identity_t<std::vector<Tensor<Index, D>>>;

/// One more than the largest index, or 0.
template <Device D>
Index index_limit(const Tensor<Index, D>& indices) {
  const Index largest = indices.numel() == 0 ? -1 : larger(max(indices).item(), -1);
  return largest + (largest < std::numeric_limits<Index>::max() ? 1 : 0);
}

}  // namespace detail

/// PyTorch's x[i, j]: the index tensors broadcast together, and pick from the first axes. `x[i]` takes one.
template <Element T, Device D>
Tensor<T, D> index(const Tensor<T, D>& x, const detail::IndexList<D>& indices) {
  return detail::selected(x, {"index", x.shape(), indices});
}

template <Element T, Device D, std::same_as<Index> I>
Tensor<T, D> index(const Tensor<T, D>& x, const Tensor<I, D>& indices) {
  return index(x, std::vector<Tensor<Index, D>>{indices});
}

/// x[mask]: where a mask over the first axes is true, along one new axis.
template <Element T, Device D, std::same_as<bool> Flag>
Tensor<T, D> index(const Tensor<T, D>& x, const Tensor<Flag, D>& mask) {
  return detail::selected(x, {"index", x.shape(), mask});
}

/// The same for a mask that broadcasts with x. The result has one axis.
template <Element T, Device D>
Tensor<T, D> masked_select(const Tensor<T, D>& x, const Tensor<bool, D>& mask) {
  const Shape shape = detail::broadcast_shapes("masked_select", x.shape(), mask.shape());
  return index(broadcast_to(x, shape), broadcast_to(mask, shape));
}

/// A copy of x in which index(x, indices) is `values`, which broadcast; or has them added.
template <Element T, Device D>
Tensor<T, D> index_put(const Tensor<T, D>& x, const detail::IndexList<D>& indices, const Tensor<T, D>& values,
                       bool accumulate = false) {
  return detail::put(x, {"index_put", x.shape(), indices}, values, accumulate);
}

template <Element T, Device D, std::same_as<bool> Flag>
Tensor<T, D> index_put(const Tensor<T, D>& x, const Tensor<Flag, D>& mask, const Tensor<T, D>& values,
                       bool accumulate = false) {
  return detail::put(x, {"index_put", x.shape(), mask}, values, accumulate);
}

/// A copy of x with y[i, indices[i, j, k], k] = source[i, j, k], for axis 1.
template <Element T, Device D>
Tensor<T, D> scatter(const Tensor<T, D>& x, Index axis, const Tensor<Index, D>& indices,
                     const Tensor<T, D>& source) {
  return detail::scattered("scatter", x, axis, indices, source,
                           [](const auto&... parts) { return detail::overwritten("scatter", parts...); });
}

template <Element T, Device D>
Tensor<T, D> scatter(const Tensor<T, D>& x, Index axis, const Tensor<Index, D>& indices,
                     detail::ScalarFor<T> auto value) {
  return scatter(x, axis, indices, full<T, D>(indices.shape(), value));
}

/// The same with +=.
template <Numeric T, Device D>
Tensor<T, D> scatter_add(const Tensor<T, D>& x, Index axis, const Tensor<Index, D>& indices,
                         const Tensor<T, D>& source) {
  return detail::scattered("scatter_add", x, axis, indices, source,
                           [](const auto& part, int along, const auto& list, const auto& values) {
                             return part + detail::scatter_lines("scatter_add", values, along, list, part.shape());
                           });
}

/// [count, rank]: the positions of the elements that are not 0, in row-major order.
template <Element T, Device D>
Tensor<Index, D> nonzero(const Tensor<T, D>& x) {
  const auto flat = detail::flat_nonzero(cast<bool>(x));
  auto positions = Tensor<Index, D>::empty({flat.numel(), x.rank()});
  detail::Unravel kernel{flat.data(), positions.mutable_data(), x.rank(), {}};
  std::ranges::copy(x.shape(), kernel.sizes);
  D::for_each(flat.numel(), x.rank(), kernel);
  return positions;
}

/// [...] gives [..., classes] of 0 and 1. By default the classes end at the largest index.
template <Element T = Index, Device D>
Tensor<T, D> one_hot(const Tensor<Index, D>& indices, Index classes = -1) {
  if (classes == -1) classes = detail::index_limit(indices);
  auto y = zeros<T, D>(indices.shape().inserted(indices.rank(), classes));
  const auto list = detail::checked_indices(indices, {"one_hot", classes}).unsqueeze(-1);
  detail::scatter_into<false>(y, indices.rank(), list, ones<T, D>(list.shape()));
  return y;
}

/// For each of 0, 1, ... up to the largest index or `minlength - 1`, the sum of its weights.
template <Numeric T, Device D>
Tensor<T, D> bincount(const Tensor<Index, D>& indices, const Tensor<T, D>& weights, Index minlength = 0) {
  require(indices.rank() == 1 && weights.shape() == indices.shape() && minlength >= 0, "bincount",
          "the indices must have one axis and a weight each, and minlength must not be negative; got {}, {} and {}",
          indices.shape(), weights.shape(), minlength);
  const Index size = detail::larger(detail::index_limit(indices), minlength);
  return detail::scatter_lines("bincount", weights, 0, detail::checked_indices(indices, {"bincount", size}),
                               {size});
}

/// How often each occurs.
template <Device D>
Tensor<Index, D> bincount(const Tensor<Index, D>& indices, Index minlength = 0) {
  return bincount(indices, ones_like(indices), minlength);
}

}  // namespace gradus
