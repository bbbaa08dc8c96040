#pragma once

// The parts of a tensor that only the library touches.

#include "gradus/tensor/tensor.hpp"

namespace gradus::detail {

struct Internals {
  template <Element T, Device D>
  static std::shared_ptr<GradNode<T, D>>& node(const Tensor<T, D>& x) {
    return x.impl().node;
  }

  template <Element T, Device D>
  static const std::shared_ptr<Storage>& storage(const Tensor<T, D>& x) {
    return x.impl().storage;
  }

  template <Element T, Device D>
  static Index offset(const Tensor<T, D>& x) {
    return x.impl().offset;
  }

  template <Element T, Device D>
  static Region region(const Tensor<T, D>& x) {
    return {x.impl().offset, x.shape(), x.strides()};
  }

  /// Any strides over x's memory, outside the graph.
  template <Element T, Device D>
  static Tensor<T, D> view(const Tensor<T, D>& x, const Shape& shape, const Strides& strides, Index shift = 0) {
    return x.view(shape, strides, shift);
  }

  template <Element T, Device D>
  static Tensor<T, D> over(std::shared_ptr<Storage> storage, Index offset, const Shape& shape,
                           const Strides& strides) {
    return {std::move(storage), offset, shape, strides};
  }

  /// Makes all of x's handles stand for `value`. Returns what `restore` needs.
  template <Element T, Device D>
  static Tensor<T, D> substitute(const Tensor<T, D>& x, Tensor<T, D> value) {
    resolve(value);
    Tensor<T, D> before = x.detach();
    *before.impl_ = std::exchange(*x.impl_, *value.impl_);
    x.impl_->substitute = value.impl_;
    return before;
  }

  template <Element T, Device D>
  static void restore(const Tensor<T, D>& x, const Tensor<T, D>& before) {
    *x.impl_ = *before.impl_;
  }

  template <Element T, Device D>
  static bool is_substituted(const Tensor<T, D>& x) {
    return x.defined() && x.impl_->substitute != nullptr;
  }

  /// Points x at its substitute, which outlasts the substitution.
  template <Element T, Device D>
  static void resolve(Tensor<T, D>& x) {
    if (is_substituted(x)) x.impl_ = std::shared_ptr(x.impl_->substitute);
  }

  template <Element T, Device D>
  static bool is_only_handle(const Tensor<T, D>& x) {
    return x.impl_.use_count() == 1;
  }

  /// Whether anything else may refer to x's memory.
  template <Element T, Device D>
  static bool has_aliases(const Tensor<T, D>& x) {
    return !is_only_handle(x) || storage(x).use_count() > 1 || storage(x)->is_shared();
  }

  /// Whether x may be overwritten without anyone else seeing it.
  template <Element T, Device D>
  static bool is_exclusive(const Tensor<T, D>& x) {
    return !has_aliases(x) && x.is_contiguous();
  }
};

}  // namespace gradus::detail
