#pragma once

// flip, roll, repeat, repeat_interleave and chunk.

#include <vector>

#include "gradus/ops/extrema.hpp"
#include "gradus/ops/join.hpp"

namespace gradus {

/// A copy in reverse order along each of the axes.
template <Element T, Device D>
Tensor<T, D> flip(const Tensor<T, D>& x, const Axes& axes) {
  detail::Strided<const T> reversed{x.data(), x.strides()};
  Shape seen = Shape::filled(x.rank(), 0);
  for (const Index axis : axes) {
    require(seen[detail::checked_axis("flip", axis, x.shape())]++ == 0, "flip",
            "an axis may appear only once; got {}", axes);
    if (x.numel() > 0) reversed.data += (x.size(axis) - 1) * x.strides()[axis];
    reversed.strides[axis] = -x.strides()[axis];
  }
  auto y = Tensor<T, D>::empty(x.shape());
  D::template map<detail::Common<T>>(x.shape(), detail::Identity{},
                                     detail::Strided<T>{y.mutable_data(), y.strides()}, reversed);
  return record("flip", std::move(y), inputs(x),
                differentiable([axes](const auto& dy, auto dx) { dx += flip(dy, axes); }));
}

/// Moves the elements `shift` places along the axis. Those that leave at one end enter at the other.
template <Element T, Device D>
Tensor<T, D> roll(const Tensor<T, D>& x, Index shift, Index axis) {
  const Index size = x.shape()[detail::checked_axis("roll", axis, x.shape())];
  const Index by = size == 0 ? 0 : (shift % size + size) % size;
  const auto values = x.detach();
  return record("roll", cat({values.slice(axis, size - by, size), values.slice(axis, 0, size - by)}, axis),
                inputs(x), differentiable([=](const auto& dy, auto dx) { dx += roll(dy, -by, axis); }));
}

/// Along the flattened tensor.
template <Element T, Device D>
Tensor<T, D> roll(const Tensor<T, D>& x, Index shift) {
  return roll(x.flatten(), shift, 0).reshape(x.shape());
}

template <Element T, Device D>
Tensor<T, D> roll(Tensor<T, D> x, const Shape& shifts, const Axes& axes) {
  require(shifts.rank() == axes.rank() && axes.rank() > 0, "roll", "each axis needs one shift; got {} for {}",
          shifts, axes);
  for (int i = 0; i < axes.rank(); ++i) x = roll(x, shifts[i], axes[i]);
  return x;
}

/// The whole tensor, `counts[axis]` times along each axis. Further counts in front make new axes.
template <Element T, Device D>
Tensor<T, D> repeat(const Tensor<T, D>& x, const Shape& counts) {
  require(counts.rank() >= x.rank(), "repeat", "each axis needs a count; got {} for {}", counts, x.shape());
  detail::checked_numel("repeat", counts);
  Tensor<T, D> y = x;
  while (y.rank() < counts.rank()) y = y.unsqueeze(0);
  for (int axis = y.rank() - 1; axis >= 0; --axis) {
    if (counts[axis] == 1) continue;
    const Index outer = y.shape().product(0, axis), inner = y.shape().product(axis, y.rank());
    const auto copies = broadcast_to(y.reshape({outer, 1, inner}), {outer, counts[axis], inner});
    y = copies.clone().reshape(y.shape().with(axis, y.size(axis) * counts[axis]));
  }
  return counts == Shape::filled(counts.rank(), 1) ? y.clone() : y;
}

namespace detail {

/// Writes i into its run of the list. A device that checks late may bring negative counts.
struct ListRepeats {
  const Index* ends;  // Or null, if every run has `count`
  Index count, total;
  Index* list;

  GRADUS_HOST_DEVICE void operator()(Index i) const {
    const Index end = ends == nullptr ? (i + 1) * count : smaller(ends[i], total);
    for (Index at = ends == nullptr || i == 0 ? i * count : larger(ends[i - 1], 0); at < end; ++at) list[at] = i;
  }
};

}  // namespace detail

/// Each position of the axis, `count` times in a row.
template <Element T, Device D>
Tensor<T, D> repeat_interleave(const Tensor<T, D>& x, Index count, Index axis) {
  const Index size = x.shape()[detail::checked_axis("repeat_interleave", axis, x.shape())];
  const auto list = Tensor<Index, D>::empty({detail::checked_numel("repeat_interleave", {size, count})});
  D::for_each(size, count, detail::ListRepeats{nullptr, count, list.numel(), list.mutable_data()});
  return index_select(x, axis, list);
}

/// With a count for each position. It waits for the device, to learn the result's size.
template <Element T, Device D>
Tensor<T, D> repeat_interleave(const Tensor<T, D>& x, const Tensor<Index, D>& counts, Index axis) {
  constexpr const char* kOp = "repeat_interleave";
  const Index size = x.shape()[detail::checked_axis(kOp, axis, x.shape())];
  require(counts.shape() == Shape{size} || (counts.rank() <= 1 && counts.numel() == 1), kOp,
          "there must be one count, or one for each position of axis {}; got {} for {}", axis, counts.shape(),
          x.shape());
  const detail::IndexRange range{.op = kOp, .limit = Index{1} << 32, .reason = "a count must be in [0, 2^32)"};
  const auto ends = cumsum(detail::checked_indices(broadcast_to(counts.flatten(), {size}), range), 0);
  const auto list = Tensor<Index, D>::empty({size == 0 ? 0 : ends.at({-1})});
  D::for_each(size, list.numel() / detail::larger(size, 1),
              detail::ListRepeats{ends.data(), 0, list.numel(), list.mutable_data()});
  return index_select(x, axis, list);
}

/// Along the flattened tensor.
template <Element T, Device D, class Counts>
requires std::integral<Counts> || AnyTensor<Counts>
Tensor<T, D> repeat_interleave(const Tensor<T, D>& x, const Counts& counts) {
  return repeat_interleave(x.flatten(), counts, 0);
}

/// At most `count` views of equal size; the last may be shorter.
template <Element T, Device D>
std::vector<Tensor<T, D>> chunk(const Tensor<T, D>& x, Index count, Index axis = 0) {
  const Index size = x.shape()[detail::checked_axis("chunk", axis, x.shape())];
  require(count > 0, "chunk", "the count must be positive; got {}", count);
  if (size == 0) return split(x, std::vector<Index>(static_cast<std::size_t>(count), 0), axis);
  return split(x, (size - 1) / count + 1, axis);
}

}  // namespace gradus
