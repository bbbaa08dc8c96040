#pragma once

// Lays out attention's heads for batched products, with the query heads that share a key head in one matrix.

#include <optional>

#include "gradus/backend/cuda/map.hpp"
#include "gradus/backend/cuda/memory.hpp"

namespace gradus::cuda::detail {

/// Heads as a batch of matrices with one stride: [groups, time · group_size, dim].
template <Floating T>
class Grouped {
 public:
  /// Uninitialised.
  Grouped(Index batch, Index kv_heads, Index time, Index group_size, Index dim)
      : shape_{batch, kv_heads, time, group_size, dim} {
    matrices_ = {buffer_.emplace(shape_.numel()).data(), dim, 1, time * group_size * dim};
  }

  /// `heads` in place if they already have one stride, as a KV cache does, and otherwise a copy.
  Grouped(const Heads<const T>& heads, Index batch, Index kv_heads, Index time, Index group_size, Index dim)
      : shape_{batch, kv_heads, time, group_size, dim} {
    if (group_size == 1 && (batch == 1 || heads.batch_stride == kv_heads * heads.head_stride)) {
      matrices_ = {const_cast<T*>(heads.data), heads.time_stride, 1, heads.head_stride};
      return;
    }
    matrices_ = {buffer_.emplace(shape_.numel()).data(), dim, 1, time * group_size * dim};
    copy(shape_, dense(), Strided<const T>{heads.data, strides_of(heads)});
  }

  Matrix<T> write(Index group, Index time = 0) const { return starting_at(matrices_.data, group, time); }
  Matrix<const T> read(Index group, Index time = 0) const {
    return starting_at<const T>(matrices_.data, group, time);
  }

  Index dim() const { return shape_[4]; }

  void fill_with_zeros() const { clear(shape_, dense()); }

  template <Floating To>
  void copy_to(const Heads<To>& heads) const {
    copy(shape_, Strided<To>{heads.data, strides_of(heads)}, Strided<const T>{matrices_.data, dense().strides});
  }

 private:
  Strided<T> dense() const { return {matrices_.data, row_major_strides(shape_)}; }

  template <class Pointee>
  Strides strides_of(const Heads<Pointee>& heads) const {
    return {heads.batch_stride, shape_[3] * heads.head_stride, heads.time_stride, heads.head_stride, 1};
  }

  template <class Pointee>
  Matrix<Pointee> starting_at(Pointee* data, Index group, Index time) const {
    return {data + group * matrices_.batch_stride + time * shape_[3] * matrices_.row_stride, matrices_.row_stride,
            1, matrices_.batch_stride};
  }

  Shape shape_;
  std::optional<Buffer<T>> buffer_;
  Matrix<T> matrices_;
};

}  // namespace gradus::cuda::detail
