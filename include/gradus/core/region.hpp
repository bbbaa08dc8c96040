#pragma once

// Which elements of a block of memory a view shows, and whether two views share any.

#include <map>
#include <numeric>

#include "gradus/core/layout.hpp"

namespace gradus::detail {

struct Region {
  Index offset;
  Shape shape;
  Strides strides;

  /// The position of the last element.
  Index last() const {
    Index position = offset;
    for (int axis = 0; axis < shape.rank(); ++axis) position += (shape[axis] - 1) * strides[axis];
    return position;
  }

  bool operator==(const Region&) const = default;
};

/// Whether Σ stride·i = distance for some 0 ≤ i ≤ steps, over a map from stride to steps.
// NOLINTNEXTLINE(misc-no-recursion): as deep as there are strides
[[gnu::cold]] inline bool can_reach(Index distance, std::map<Index, Index> steps_by_stride) {
  if (steps_by_stride.empty()) return distance == 0;
  const auto [stride, steps] = *steps_by_stride.rbegin();
  steps_by_stride.erase(stride);
  Index rest = 0, stride_gcd = stride;
  for (const auto& [shorter, shorter_steps] : steps_by_stride) {
    rest += shorter * shorter_steps;
    stride_gcd = std::gcd(stride_gcd, shorter);
  }
  if (distance % stride_gcd != 0) return false;
  for (Index i = smaller(steps, distance / stride); i >= 0 && distance - i * stride <= rest; --i) {
    if (can_reach(distance - i * stride, steps_by_stride)) return true;
  }
  return false;
}

/// Two regions overlap if steps forward from a's first element and back from b's last can add up to the distance
/// between those two elements.
[[gnu::cold]] inline bool overlap(const Region& a, const Region& b) {
  if (a.shape.numel() == 0 || b.shape.numel() == 0 || a.last() < b.offset || b.last() < a.offset) return false;
  std::map<Index, Index> steps_by_stride;
  for (const Region* region : {&a, &b}) {
    for (int axis = 0; axis < region->shape.rank(); ++axis) {
      if (region->shape[axis] > 1 && region->strides[axis] > 0)
        steps_by_stride[region->strides[axis]] += region->shape[axis] - 1;
    }
  }
  return can_reach(b.last() - a.offset, std::move(steps_by_stride));
}

/// True only if `outer` holds all of `inner`. It may miss that when `outer` has gaps.
[[gnu::cold]] inline bool covers(const Region& outer, const Region& inner) {
  const bool has_no_gaps = is_row_major(outer.shape, outer.strides);
  return outer == inner || (has_no_gaps && outer.offset <= inner.offset && inner.last() <= outer.last());
}

}  // namespace gradus::detail
