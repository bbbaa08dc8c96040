#pragma once

// Exchange with PyTorch, NumPy and others through DLPack, without copying. It needs only dlpack.h.
// On a GPU, each exchange and each release waits for all streams, so that neither side sees unfinished work.

#include <dlpack/dlpack.h>

#include "gradus/autograd/autograd.hpp"

namespace gradus {
namespace detail {

template <Element T>
constexpr DLDataType dlpack_type() {
  constexpr int kBool = 6;  // kDLBool, which dlpack.h has only from 0.8 on
  int code = kDLInt;
  if (std::same_as<T, bool>) code = kBool;
  if (std::same_as<T, bf16>) code = kDLBfloat;
  if (std::floating_point<T>) code = kDLFloat;
  return {static_cast<std::uint8_t>(code), 8 * sizeof(T), 1};
}

template <Device D>
DLDevice dlpack_device() {
  if constexpr (D::kIsHost) {
    return {kDLCPU, 0};
  } else {
    return {kDLCUDA, D::ordinal()};
  }
}

template <Device D>
void wait_for_both_sides() {
  if constexpr (!D::kIsHost) D::wait_for_all_streams();
}

struct LentTensor {
  std::shared_ptr<Storage> storage;
  std::vector<std::int64_t> shape, strides;
  DLManagedTensor managed{};
};

}  // namespace detail

/// A view of x's memory, outside the graph. The memory lives until the receiver calls the result's deleter.
template <Element T, Device D>
DLManagedTensor* to_dlpack(const Tensor<T, D>& x) {
  const auto& storage = detail::Internals::storage(x);
  require(!storage->is_read_only, "to_dlpack", "the receiver may write, so clone a view of a const matrix first");
  const DLDevice device = detail::dlpack_device<D>();
  T* const data = const_cast<T*>(x.data());
  D::synchronize();
  storage->is_lent = true;
  auto* const lent = new detail::LentTensor{
      storage, {x.shape().begin(), x.shape().end()}, {x.strides().begin(), x.strides().end()}};
  const auto release = [](DLManagedTensor* self) {
    detail::wait_for_both_sides<D>();
    delete static_cast<detail::LentTensor*>(self->manager_ctx);
  };
  lent->managed = {{data, device, x.rank(), detail::dlpack_type<T>(), lent->shape.data(), lent->strides.data(), 0},
                   lent,
                   release};
  return &lent->managed;
}

/// A tensor over `managed`'s memory. It calls the deleter after its last view is gone, or at once if it throws.
template <Element T, Device D = Cpu>
Tensor<T, D> from_dlpack(DLManagedTensor* managed) {
  constexpr const char* kOp = "from_dlpack";
  require(managed != nullptr, kOp, "the tensor must exist; got a null pointer");
  const std::shared_ptr<DLManagedTensor> owner(managed, [](DLManagedTensor* self) {
    detail::wait_for_both_sides<D>();
    if (self->deleter != nullptr) self->deleter(self);
  });
  const DLTensor& given = managed->dl_tensor;
  const DLDataType type = detail::dlpack_type<T>();
  require(given.dtype.code == type.code && given.dtype.bits == type.bits && given.dtype.lanes == 1, kOp,
          "the type must be {}; got DLPack's code {}, with {} lanes of {} bits", type_name<T>(),
          int{given.dtype.code}, int{given.dtype.lanes}, int{given.dtype.bits});
  const DLDevice device = detail::dlpack_device<D>();
  require(given.device.device_type == device.device_type && given.device.device_id == device.device_id, kOp,
          "the memory must be on {} {}; got DLPack's device type {}, number {}", D::kName, device.device_id,
          static_cast<int>(given.device.device_type), given.device.device_id);
  require(given.ndim >= 0 && given.ndim <= kMaxRank, kOp, "a tensor has at most {} axes; got {}", kMaxRank,
          given.ndim);

  Shape shape;
  for (int axis = 0; axis < given.ndim; ++axis) shape.push_back(given.shape[axis]);
  const bool is_empty = detail::checked_numel(kOp, shape) == 0;
  Strides strides = detail::row_major_strides(shape);
  Index last = 0;
  for (int axis = 0; axis < given.ndim && !is_empty; ++axis) {
    if (given.strides != nullptr && shape[axis] > 1) strides[axis] = given.strides[axis];
    require(strides[axis] >= 0, kOp, "a stride must not be negative, so copy a reversed view first; got {}",
            strides);
    last += (shape[axis] - 1) * strides[axis];
  }
  char* const data = static_cast<char*>(given.data) + given.byte_offset;
  require(reinterpret_cast<std::uintptr_t>(data) % sizeof(T) == 0, kOp,
          "the address must be a multiple of the element's {} bytes", sizeof(T));

  detail::wait_for_both_sides<D>();
  std::shared_ptr<detail::Storage> storage(new detail::Storage(data, is_empty ? 0 : (last + 1) * Index{sizeof(T)}),
                                           [held = owner](detail::Storage* self) mutable {
                                             delete self;
                                             held.reset();  // A weak pointer would keep this deleter alive.
                                           });
  return detail::Internals::over<T, D>(std::move(storage), 0, shape, strides);
}

}  // namespace gradus
