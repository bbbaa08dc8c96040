#pragma once

// Writes in place, through which no gradient flows: `copy_`, `fill_`, assignment to a view, and `+=` and its kin.

#include "gradus/autograd/node.hpp"

namespace gradus {
namespace detail {

/// Checks that a user's in-place op may modify x.
template <Element T, Device D>
void require_writable(const char* op, const Tensor<T, D>& x) {
  require(!(x.needs_grad() && is_grad_enabled()), op,
          "a tensor that needs a gradient can be changed in place only under NoGrad; got one of shape {}",
          x.shape());
  require(!is_broadcast(x), op, "a broadcast view cannot be written; got one of shape {}, so clone it first",
          x.shape());
}

template <Element T, Device D>
void require_assignable(const Tensor<T, D>& target) {
  require_writable("=", target);
  require(Internals::has_aliases(target), "=",
          "the left side must be a variable or a view; got a copy of shape {}, where the write would be lost",
          target.shape());
}

inline MissedWrites& missed_writes_of(Storage& storage) {
  if (!storage.missed_writes) storage.missed_writes = std::make_unique<MissedWrites>();
  return *storage.missed_writes;
}

/// `x op= y` writes in place, unless autograd is recording: backward may need the old values. Then x is rebound to
/// the result, and x's aliases become stale.
template <class X, Element T, Device D>
void assign(const char* op, X&& x, Tensor<T, D> result) {
  require(result.shape() == x.shape(), op, "the result must keep the shape; got {} for {}", result.shape(),
          x.shape());
  if constexpr (std::same_as<X, Tensor<T, D>&>) {
    if (result.needs_grad() && !(x.needs_grad() && x.is_leaf())) {
      Storage& old = *Internals::storage(x);
      // A broadcast view is never written in place, and a second run by `recompute` repeats a write that is already
      // logged.
      if ((Internals::has_aliases(x) || old.missed_writes) && !is_broadcast(x) && !is_in_backward())
        missed_writes_of(old).add(op, Internals::region(x), missed_writes_of(*Internals::storage(result)));
      if (x.needs_grad() && Internals::node(x)->is_retained) {
        Internals::node(result)->is_retained = true;
        Internals::node(result)->gradient = Internals::node(x)->gradient;
      }
      x = std::move(result);
      return;
    }
  }
  require_writable(op, x);
  x.copy_(result);
}

}  // namespace detail

template <Element T, Device D>
template <Element From>
const Tensor<T, D>& Tensor<T, D>::copy_(const Tensor<From, D>& source) const& {
  detail::require_writable("copy_", *this);
  require(!(source.needs_grad() && is_grad_enabled()), "copy_",
          "no gradient flows through a write in place; detach the source, or build the result with cat or where");
  detail::require_broadcasts_to("copy_", source.shape(), shape());
  detail::map_into(*this, detail::Identity{}, detail::copy_if_overlapping(*this, source));
  return *this;
}

template <Element T, Device D>
const Tensor<T, D>& Tensor<T, D>::fill_(Scalar auto value) const& {
  detail::require_writable("fill_", *this);
  if constexpr (!Floating<T>)
    require(detail::can_hold<T>(value), "fill_", "the value must fit in {}; got {}", type_name<T>(), value);
  detail::map_into(*this, detail::Constant<Wide<T>>{static_cast<Wide<T>>(static_cast<T>(value))});
  return *this;
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::operator=(const Tensor& source) && {
  if (!defined()) return *this = source;
  if constexpr (Floating<T>) {
    if (const auto owner = impl_->gradient_of.lock(); owner && owner->gradient.is(*this)) {
      owner->replace(source);
      return source;
    }
  }
  detail::require_assignable(*this);
  return copy_(source);
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::operator=(Scalar auto value) && {
  detail::require_assignable(*this);
  return fill_(value);
}

}  // namespace gradus
