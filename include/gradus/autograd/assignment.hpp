#pragma once

// Assignment to a view, and the last step of `+=`, `-=`, `*=` and `/=`.

#include "gradus/autograd/gradient.hpp"

namespace gradus {
namespace detail {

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
      if ((Internals::has_aliases(x) || old.missed_writes) && !is_broadcast(x) && !autograd_state().is_in_backward)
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
Tensor<T, D> Tensor<T, D>::operator=(const Tensor& source) && {
  if (!defined()) return *this = source;
  if constexpr (Floating<T>) {
    if (const auto owner = impl_->gradient_of.lock(); owner && owner->gradient.is(*this)) {
      owner->set(source);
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
