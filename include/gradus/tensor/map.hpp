#pragma once

// Elementwise functors over tensors, outside the graph.

#include "gradus/tensor/internals.hpp"

namespace gradus::detail {

struct Identity {
  static constexpr bool kIsIdentity = true;  // A backend may have faster ways to copy.
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R x) const {
    return x;
  }
};

struct Sum {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R a, R b) const {
    return a + b;
  }
};

struct Product {
  template <Real R>
  GRADUS_HOST_DEVICE R operator()(R a, R b) const {
    return a * b;
  }
};

template <Scalar A>
struct Constant {
  A value;
  GRADUS_HOST_DEVICE A operator()() const { return value; }
};

/// The type that computes on all of these without loss: the widest floating one, if any is floating.
template <Element... T>
using Common = std::conditional_t<(std::same_as<T, double> || ...), double,
                                  std::conditional_t<(Floating<T> || ...), float, Index>>;

/// out = function(inputs...), with the inputs broadcast to out's shape. `out` may be one of them.
template <class Function, Element Out, Device D, Element... In>
void map_into(const Tensor<Out, D>& out, const Function& function, const Tensor<In, D>&... inputs) {
  D::template map<Common<Out, In...>>(
      out.shape(), function, Strided<Out>{out.mutable_data(), out.strides()},
      Strided<const In>{inputs.data(), broadcast_strides(inputs.shape(), inputs.strides(), out.rank())}...);
}

/// A new tensor of function(inputs...), broadcast together.
template <Element Out, class Function, Device D, Element First, Element... Rest>
Tensor<Out, D> map([[maybe_unused]] const char* op, const Function& function, const Tensor<First, D>& first,
                   const Tensor<Rest, D>&... rest) {
  Shape shape = first.shape();
  ((shape = broadcast_shapes(op, shape, rest.shape())), ...);
  auto out = Tensor<Out, D>::empty(shape);
  map_into(out, function, first, rest...);
  return out;
}

/// A contiguous copy as type To.
template <Element To, Element From, Device D>
Tensor<To, D> copy_as(const Tensor<From, D>& x) {
  return map<To>("copy", Identity{}, x);
}

/// x's values in contiguous memory, for a kernel. The op's gradient goes to x itself.
template <Element T, Device D>
Tensor<T, D> dense(const Tensor<T, D>& x) {
  return !x.defined() || x.is_contiguous() ? x : copy_as<T>(x);
}

/// Null for an undefined tensor.
template <Element T, Device D>
const T* data_or_null(const Tensor<T, D>& x) {
  return x.defined() ? x.data() : nullptr;
}

/// Whether several of x's elements share one address.
template <Element T, Device D>
bool is_broadcast(const Tensor<T, D>& x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] > 1 && x.strides()[axis] == 0) return true;
  }
  return false;
}

/// `source`, or a copy of it if writing `target` could change or invalidate it.
template <Element T, Element From, Device D>
Tensor<From, D> copy_if_overlapping(const Tensor<T, D>& target, const Tensor<From, D>& source) {
  const Storage &a = *Internals::storage(target), &b = *Internals::storage(source);
  const auto start = [](const Storage& storage) { return reinterpret_cast<std::intptr_t>(storage.data()); };
  const bool may_overlap = start(a) < start(b) + b.bytes() && start(b) < start(a) + a.bytes();
  const bool may_be_stale = a.missed_writes && b.missed_writes;
  return may_overlap || may_be_stale ? copy_as<From>(source) : source;
}

}  // namespace gradus::detail
