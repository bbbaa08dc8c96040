#pragma once

// The mark on a backward function through which a higher derivative may pass.

#include <utility>

namespace gradus {
namespace detail {

template <class Backward>
struct Differentiable : Backward {};

template <class Backward>
inline constexpr bool kIsDifferentiable = false;
template <class Backward>
inline constexpr bool kIsDifferentiable<Differentiable<Backward>> = true;

}  // namespace detail

/// Marks a backward function that is made of tensor ops on its gradient and on the op's saved inputs, so that
/// `grad` can record it for a higher derivative. A saved result, or anything else made outside the graph, counts as
/// constant.
template <class Backward>
detail::Differentiable<Backward> differentiable(Backward backward) {
  return {std::move(backward)};
}

}  // namespace gradus
