#pragma once

// Joining, splitting and padding.

#include <vector>

#include "gradus/ops/creation.hpp"

namespace gradus {
namespace detail {

template <Element T, Device D>
Shape joined_shape(const char* op, const std::vector<Tensor<T, D>>& parts, Index axis) {
  require(!parts.empty(), op, "there must be at least one tensor");
  const Shape& first = parts.front().shape();
  Shape shape = first.with(checked_axis(op, axis, first), 0);
  for (const auto& part : parts) {
    require(part.rank() == first.rank() && part.shape().with(axis, 0) == first.with(axis, 0), op,
            "shapes must match off axis {}; got {} and {}", axis, first, part.shape());
    shape[axis] += part.size(axis);
  }
  return shape;
}

/// Gives each part its slice of the gradient.
template <Element T, Device D>
Tensor<T, D> record_join(Tensor<T, D> whole, const std::vector<Tensor<T, D>>& parts, Index axis) {
  std::vector<Index> offsets{0};
  for (const auto& part : parts) offsets.push_back(offsets.back() + part.size(axis));
  return record_list("cat", std::move(whole), parts,
                     differentiable([axis, offsets](const auto& dy, const auto& grads) {
                       const bool can_adopt = Internals::is_exclusive(dy);
                       for (std::size_t i = 0; i < grads.size(); ++i) {
                         auto slice = dy.slice(axis, offsets[i], offsets[i + 1]);
                         if (can_adopt && slice.is_contiguous()) {
                           grads[i].adopt(std::move(slice));
                         } else {
                           grads[i] += std::move(slice);
                         }
                       }
                     }));
}

}  // namespace detail

template <Element T, Device D>
Tensor<T, D> cat(const std::vector<Tensor<T, D>>& parts, Index axis = 0) {
  auto y = Tensor<T, D>::empty(detail::joined_shape("cat", parts, axis));
  Index start = 0;
  for (const auto& part : parts) {
    detail::map_into(y.slice(axis, start, start + part.size(axis)), detail::Identity{}, part);
    start += part.size(axis);
  }
  return detail::record_join(std::move(y), parts, axis);
}

template <Element T, Device D>
Tensor<T, D> cat(std::initializer_list<Tensor<T, D>> parts, Index axis = 0) {
  return cat(std::vector(parts), axis);
}

/// `cat` on axis 0, as a view when the parts already lie one after another in memory. Layers allocate their weights
/// that way, so that several projections run as one product.
template <Element T, Device D>
Tensor<T, D> cat_view(const std::vector<Tensor<T, D>>& parts) {
  const Shape shape = detail::joined_shape("cat", parts, 0);
  const T* expected = parts.front().data();
  for (const auto& part : parts) {
    const bool shares_storage = detail::Internals::storage(part) == detail::Internals::storage(parts.front());
    if (!shares_storage || !part.is_contiguous() || part.data() != expected) return cat(parts);
    expected += part.numel();
  }
  return detail::record_join(detail::Internals::view(parts.front(), shape, detail::row_major_strides(shape)), parts,
                             0);
}

/// Joins along a new axis.
template <Element T, Device D>
Tensor<T, D> stack(std::vector<Tensor<T, D>> parts, Index axis = 0) {
  for (const auto& part : parts) {
    require(part.shape() == parts.front().shape(), "stack", "shapes must match; got {} and {}",
            parts.front().shape(), part.shape());
  }
  for (auto& part : parts) part = part.unsqueeze(axis);
  return cat(parts, axis);
}

template <Element T, Device D>
Tensor<T, D> stack(std::initializer_list<Tensor<T, D>> parts, Index axis = 0) {
  return stack(std::vector(parts), axis);
}

/// Views of the given sizes.
template <Element T, Device D>
std::vector<Tensor<T, D>> split(const Tensor<T, D>& x, const std::vector<Index>& sizes, Index axis = 0) {
  const Index length = x.shape()[detail::checked_axis("split", axis, x.shape())];
  std::vector<Tensor<T, D>> parts;
  Index start = 0;
  for (const Index size : sizes) {
    require(size >= 0, "split", "sizes must not be negative; got {}", size);
    parts.push_back(x.slice(axis, start, start + size));
    start += size;
  }
  require(start == length, "split", "the sizes must add up to the axis; got {} for axis {} of {}", start, axis,
          x.shape());
  return parts;
}

/// Views of `size` each; the last may be shorter.
template <Element T, Device D>
std::vector<Tensor<T, D>> split(const Tensor<T, D>& x, std::integral auto size, Index axis = 0) {
  require(size > 0, "split", "the size must be positive; got {}", size);
  std::vector<Index> sizes;
  for (Index left = x.size(axis); left > 0; left -= sizes.back())
    sizes.push_back(std::min(left, static_cast<Index>(size)));
  return split(x, sizes, axis);
}

/// `amounts` holds (before, after) for the last axis, then for the one before it, and so on. A negative one crops.
template <Element T, Device D, Scalar Value = double>
Tensor<T, D> pad(const Tensor<T, D>& x, const std::vector<Index>& amounts, Value value = 0) {
  require(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * x.rank(), "pad",
          "each padded axis needs two amounts; got {} for {}", amounts.size(), x.shape());
  Tensor<T, D> y = amounts.empty() ? x.clone() : x;
  for (std::size_t pair = 0; pair < amounts.size(); pair += 2) {
    const Index axis = -1 - static_cast<Index>(pair / 2), before = amounts[pair], after = amounts[pair + 1];
    const Index start = detail::larger(-before, 0), stop = y.size(axis) - detail::larger(-after, 0);
    require(start <= stop, "pad", "cannot crop more than there is; got {} and {} on axis {} of {}", before, after,
            axis, x.shape());
    const auto padding = [&](Index size) {
      return full<T, D>(y.shape().with(axis, detail::larger(size, 0)), value);
    };
    y = cat({padding(before), y.slice(axis, start, stop), padding(after)}, axis);
  }
  return y;
}

}  // namespace gradus
