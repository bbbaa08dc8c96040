#pragma once

// Tensor's members that ask for a gradient, read it and drop it.

#include "gradus/autograd/node.hpp"

namespace gradus {

template <Element T, Device D>
void detail::GradNode<T, D>::replace(const Value& values) {
  if (!values.defined()) return clear();
  require(values.shape() == shape, "set_grad", "the gradient must have the tensor's shape; got {} for {}",
          values.shape(), shape);
  Value copy = copy_as<T>(values);
  clear();
  add(std::move(copy), true);
}

template <Element T, Device D>
detail::GradNode<T, D>& Tensor<T, D>::node(const char* op) const {
  require(impl().node != nullptr, op,
          "the tensor must need a gradient; got one of shape {} that was made under NoGrad, detached, or computed "
          "from no tensor marked requires_grad()",
          shape());
  return *impl_->node;
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::requires_grad(bool enabled) const requires Floating<T> {
  if (enabled == needs_grad()) return *this;
  require(is_leaf(), "requires_grad", "only a leaf can stop needing a gradient; use detach()");
  std::swap(impl().node, impl().frozen_node);
  if (enabled && !impl_->node) impl_->node = std::make_shared<detail::GradNode<T, D>>(nullptr, shape());
  auto& leaf = enabled ? *impl_->node : *impl_->frozen_node;
  leaf.is_frozen = !enabled;
  leaf.clear();
  return *this;
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::grad() const requires Floating<T> {
  require(node("grad").gradient.defined(), "grad", "no gradient has reached this tensor of shape {}; {}", shape(),
          is_leaf() ? "run backward on a loss that depends on it, or give it one with set_grad"
                    : "call retain_grad() on it before backward");
  const Tensor& gradient = impl_->node->gradient;
  if (gradient.impl_->gradient_of.lock() != impl_->node) gradient.impl_->gradient_of = impl_->node;
  return gradient;
}

template <Element T, Device D>
void Tensor<T, D>::set_grad(const Tensor& gradient) const requires Floating<T> {
  node("set_grad").replace(gradient);
}

template <Element T, Device D>
void Tensor<T, D>::zero_grad() const {
  if (needs_grad()) impl_->node->clear();
}

}  // namespace gradus
