#pragma once

// An input's gradient, as an op's backward function sees it.

#include "gradus/autograd/node.hpp"

namespace gradus {

/// It is false when that input needs none, and then what is added
/// to it is dropped.
template <Element T, Device D = Cpu>
class Grad {
 public:
  Grad(const detail::Record& record, std::size_t input)
      : source_(&record.inputs[input]),
        node_(static_cast<detail::GradNode<T, D>*>(source_->get())),
        frozen_shape_(input < record.frozen_shapes.size() ? &record.frozen_shapes[input] : nullptr) {
    if (node_ != nullptr && node_->is_skipped) frozen_shape_ = &std::exchange(node_, nullptr)->shape;
  }

  explicit operator bool() const { return node_ != nullptr; }

  /// The input's shape. An undefined input has no axes.
  const Shape& shape() const {
    static constexpr Shape kNoAxes;
    if (node_ != nullptr) return node_->shape;
    return frozen_shape_ != nullptr ? *frozen_shape_ : kNoAxes;
  }

  void operator+=(Tensor<T, D> contribution) const {
    if (node_ != nullptr) node_->add(std::move(contribution), false);
  }

  /// As +=, for a contiguous part of a larger tensor that nothing else will read or write.
  void adopt(Tensor<T, D> contribution) const {
    if (node_ != nullptr) node_->add(std::move(contribution), true);
  }

  /// For a kernel that writes every element. Its data is null if the input needs no gradient.
  auto destination() const requires Floating<T> {
    if (node_ == nullptr) return Destination<T>{};
    const bool accumulate = node_->gradient.defined();
    return Destination<T>{node_->writable().mutable_data(), accumulate};
  }

  /// For adding to some elements: the gradient so far, or zeros.
  Tensor<T, D> accumulator() const {
    if (node_ == nullptr) return Tensor<T, D>::empty(shape()).fill_(0);
    return node_->gradient.defined() ? node_->writable() : node_->writable().fill_(0);
  }

  /// The input's node, even if the running pass skips it. Null if the input needs no gradient.
  const std::shared_ptr<detail::Node>& source() const { return *source_; }

 private:
  const std::shared_ptr<detail::Node>* source_;
  detail::GradNode<T, D>* node_;
  const Shape* frozen_shape_;
};

}  // namespace gradus
