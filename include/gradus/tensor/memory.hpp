#pragma once

// Tensor's construction and data access.

#include "gradus/core/touched_storage.hpp"
#include "gradus/tensor/map.hpp"
#include "gradus/tensor/read_log.hpp"

namespace gradus {
namespace detail {

inline bool& is_in_backward() {
  thread_local bool flag = false;
  return flag;
}

/// The slow path of `data` and `mutable_data`: logs the access for `recompute`, and checks for stale aliases.
[[gnu::cold, gnu::noinline]] inline void before_access(const std::shared_ptr<Storage>& storage, Index offset,
                                                       const Shape& shape, const Strides& strides, bool is_write) {
  ReadLog::note(storage, shape, is_write);
  if (!storage->missed_writes) return;
  const Region region{offset, shape, strides};
  MissedWrites& missed = *storage->missed_writes;
  if (is_in_backward()) {  // Backward may read the old values, and add to a gradient.
    if (is_write) missed.invalidate_successors(region);
  } else if (is_write) {
    missed.overwrite(region);
  } else {
    missed.require_current(region);
  }
}

}  // namespace detail

template <Element T, Device D>
[[gnu::noinline]] Tensor<T, D>::Tensor(std::shared_ptr<detail::Storage> storage, Index offset, const Shape& shape,
                                       const Strides& strides)
    : impl_(std::make_shared<Impl>(Impl{std::move(storage), offset, shape, strides})) {}

template <Element T, Device D>
[[gnu::noinline]] Tensor<T, D> Tensor<T, D>::empty(const Shape& shape) {
  const Index bytes = detail::checked_numel("empty", shape) * Index{sizeof(T)};
  return {std::make_shared<detail::Storage>(D::allocator(), bytes), 0, shape, detail::row_major_strides(shape)};
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::from(const Shape& shape, std::span<const T> values) {
  require(detail::checked_numel("from", shape) == std::ssize(values), "from",
          "the values must fill the shape; got {} for {}", values.size(), shape);
  Tensor tensor = empty(shape);
  D::upload(tensor.mutable_data(), values.data(), static_cast<Index>(values.size_bytes()));
  return tensor;
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::borrow(const Shape& shape, std::span<T> values) {
  require(detail::checked_numel("borrow", shape) == std::ssize(values), "borrow",
          "the values must fill the shape; got {} for {}", values.size(), shape);
  return {std::make_shared<detail::Storage>(values.data(), static_cast<Index>(values.size_bytes())), 0, shape,
          detail::row_major_strides(shape)};
}

template <Element T, Device D>
[[gnu::noinline]] const T* Tensor<T, D>::data() const {
  if (impl().storage->missed_writes || detail::ReadLog::is_open())
    detail::before_access(impl_->storage, impl_->offset, impl_->shape, impl_->strides, false);
  return static_cast<const T*>(impl_->storage->data()) + impl_->offset;
}

template <Element T, Device D>
[[gnu::noinline]] T* Tensor<T, D>::mutable_data() const {
  if (impl().storage->missed_writes || detail::ReadLog::is_open())
    detail::before_access(impl_->storage, impl_->offset, impl_->shape, impl_->strides, true);
  require(!impl_->storage->is_read_only, "tensor", "a view of a const matrix cannot be written; clone it first");
  ++impl_->storage->version;
  if constexpr (!D::kIsHost) detail::TouchedStorage::note_write(impl_->storage);
  return static_cast<T*>(impl_->storage->data()) + impl_->offset;
}

template <Element T, Device D>
std::size_t Tensor<T, D>::contiguous_size() const {
  require(is_contiguous(), "span", "the tensor must be contiguous; got shape {} with strides {}", shape(),
          strides());
  return static_cast<std::size_t>(numel());
}

template <Element T, Device D>
T Tensor<T, D>::at(const Shape& position) const {
  Index shift = 0;
  bool inside = position.rank() == rank();
  for (int axis = 0; inside && axis < rank(); ++axis) {
    const Index index = position[axis] < 0 ? position[axis] + shape()[axis] : position[axis];
    inside = index >= 0 && index < shape()[axis];
    if (inside) shift += index * strides()[axis];
  }
  require(inside, "at", "the position must lie inside the tensor; got {} in {}", position, shape());
  return view({}, {}, shift).item();
}

template <Element T, Device D>
std::vector<T> Tensor<T, D>::to_vector() const {
  if constexpr (std::same_as<T, bool>) {  // std::vector<bool> has no memory to copy into.
    const auto flags = detail::copy_as<std::int32_t>(*this).to_vector();
    return {flags.begin(), flags.end()};
  } else {
    std::vector<T> values(static_cast<std::size_t>(numel()));
    D::download(values.data(), detail::dense(*this).data(), numel() * Index{sizeof(T)});
    return values;
  }
}

}  // namespace gradus
