#pragma once

// Tensor's views. A view is a new shape and strides over the same memory, and its gradient undoes the change.

#include <algorithm>

#include "gradus/autograd/record.hpp"

namespace gradus {
namespace detail {

/// Zeros of `shape`, with y in the slice.
template <Element T, Device D>
[[gnu::cold]] Tensor<T, D> slice_backward(const Tensor<T, D>& y, const Shape& shape, Index axis, Index start,
                                          Index stop, Index step) {
  auto x = Tensor<T, D>::empty(shape).fill_(0);
  map_into(x.slice(axis, start, stop, step), Identity{}, y);
  return record("slice", std::move(x), inputs(y),
                differentiable([=](const auto& dx, auto dy) { dy += dx.slice(axis, start, stop, step); }));
}

}  // namespace detail

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::clone() const {
  return record("clone", detail::copy_as<T>(*this), inputs(*this),
                differentiable([](const auto& dy, auto dx) { dx += dy; }));
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::reshape(const Shape& shape) const {
  const Shape resolved = detail::resolve_reshape(this->shape(), shape);
  const auto same_memory = detail::reshaped_strides(this->shape(), strides(), resolved);
  Tensor y = same_memory ? view(resolved, *same_memory, 0)
                         : detail::copy_as<T>(*this).view(resolved, detail::row_major_strides(resolved), 0);
  return record("reshape", std::move(y), inputs(*this),
                differentiable([](const auto& dy, auto dx) { dx += dy.reshape(dx.shape()); }));
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::flatten(Index first_axis, Index last_axis) const {
  if (rank() == 0) return reshape({1});
  const int first = detail::checked_axis("flatten", first_axis, shape());
  const int last = detail::checked_axis("flatten", last_axis, shape());
  require(first <= last, "flatten", "the axes must be in order; got {} and {} of {}", first_axis, last_axis,
          shape());
  Shape merged = shape().with(first, shape().product(first, last + 1));
  for (int axis = first; axis < last; ++axis) merged = merged.without(first + 1);
  return reshape(merged);
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::unsqueeze(Index axis) const {
  return reshape(shape().inserted(detail::checked_axis("unsqueeze", axis, shape(), 1), 1));
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::squeeze(Index axis) const {
  return reshape(shape()[detail::checked_axis("squeeze", axis, shape())] == 1 ? shape().without(axis) : shape());
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::permute(const Shape& order) const {
  Shape new_shape = shape(), inverse = Shape::filled(rank(), -1);
  Strides new_strides = strides();
  for (int axis = 0; axis < rank() && order.rank() == rank(); ++axis) {
    const int source = detail::checked_axis("permute", order[axis], shape());
    new_shape[axis] = shape()[source];
    new_strides[axis] = strides()[source];
    inverse[source] = axis;
  }
  require(order.rank() == rank() && std::count(inverse.begin(), inverse.end(), -1) == 0, "permute",
          "the order must name each axis once; got {} for {}", order, shape());
  return record("permute", view(new_shape, new_strides, 0), inputs(*this),
                differentiable([inverse](const auto& dy, auto dx) { dx += dy.permute(inverse); }));
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::transpose(Index first_axis, Index second_axis) const {
  Shape order;
  for (int axis = 0; axis < rank(); ++axis) order.push_back(axis);
  std::swap(order[detail::checked_axis("transpose", first_axis, shape())],
            order[detail::checked_axis("transpose", second_axis, shape())]);
  return permute(order);
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::slice(Index axis, Index start, Index stop, Index step) const {
  const Index size = shape()[detail::checked_axis("slice", axis, shape())];
  require(step > 0, "slice", "the step must be positive; got {}", step);
  const auto clamped = [size](Index bound) { return std::clamp<Index>(bound < 0 ? bound + size : bound, 0, size); };
  const Index stride = strides()[axis], every = std::min(step, size + 1);
  const Index length = detail::ceil_div(detail::larger(clamped(stop) - clamped(start), 0), every);
  Tensor y = view(shape().with(axis, length), strides().with(axis, stride * every),
                  length > 0 ? clamped(start) * stride : 0);
  return record("slice", std::move(y), inputs(*this), differentiable([=](const auto& dy, auto dx) {
                  if (detail::creates_graph())
                    return dx += detail::slice_backward(dy, dx.shape(), axis, start, stop, step);
                  const auto part = dx.accumulator().slice(axis, start, stop, step);
                  detail::map_into(part, detail::Sum{}, part, dy);
                }));
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::select(Index axis, Index index) const {
  const Index size = shape()[detail::checked_axis("select", axis, shape())];
  require(index >= -size && index < size, "select", "the index must lie inside the axis; got {} on axis {} of {}",
          index, axis, shape());
  const Index position = index < 0 ? index + size : index;
  return slice(axis, position, position + 1).squeeze(axis);
}

}  // namespace gradus
