#pragma once

// The team of kernels/team.hpp as one thread, one warp or a whole block.

#include "gradus/backend/cuda/cursors.hpp"
#include "gradus/backend/cuda/launch.hpp"
#include "gradus/kernels/softmax.hpp"

namespace gradus::cuda::detail {

struct Add {
  template <std::floating_point A>
  GRADUS_HOST_DEVICE A operator()(A a, A b) const {
    return a + b;
  }
};

/// A NaN is passed over.
struct Max {
  template <std::floating_point A>
  GRADUS_HOST_DEVICE A operator()(A a, A b) const {
    return std::fmax(a, b);
  }
};

/// Joins a number to `total`, or each lane of a pack in turn.
template <std::floating_point A, Real R, class Join>
GRADUS_HOST_DEVICE A fold(A total, R terms, Join join) {
  if constexpr (Scalar<R>) {
    return join(total, static_cast<A>(terms));
  } else {
    for (const A term : terms.lanes) total = join(total, term);
    return total;
  }
}

/// The order is fixed, and all 32 lanes end with the same bits.
template <std::floating_point A, class Join>
GRADUS_HOST_DEVICE A reduce_warp(A value, Join join) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) value = join(value, swap_lanes(value, distance));
  return value;
}

/// The members take packs of `kLanes` columns in turn. Alignment decides how a pack is loaded, but neither who
/// takes it nor the order of a sum.
template <std::floating_point A, int kLanes>
struct ThreadTeam {
  static constexpr bool kIsThreads = true;
  int member, size;

  GRADUS_HOST_DEVICE bool is_first() const { return member == 0; }

  GRADUS_HOST_DEVICE void sync() const {
    if (size == kWarp) {
      sync_warp();
    } else if (size > kWarp) {
      sync_block();
    }
  }

  template <class Body>
  GRADUS_HOST_DEVICE void each(Index columns, Body body) const {
    visit(columns, body, [&](auto at) { body(at); });
  }

  template <class Term>
  GRADUS_HOST_DEVICE A sum(Index columns, Term term) const {
    return reduce(columns, term, 0, Add{});
  }

  template <class Term>
  GRADUS_HOST_DEVICE A max(Index columns, Term term) const {
    return reduce(columns, term, -kInfinity<A>, Max{});
  }

  /// Each segment gets as many members as it has packs.
  template <class Body>
  GRADUS_HOST_DEVICE void each_in_segments(Index segments, Index columns, Body body) const {
    const auto members = static_cast<int>(smaller(larger(ceil_div(columns, kLanes), 1), size));
    const int at_once = size / members;
    if (member >= at_once * members) return;
    const ThreadTeam part{member % members, members};
    GRADUS_NO_UNROLL
    for (Index segment = member / members; segment < segments; segment += at_once)
      part.each(columns, [&](auto at) { body(segment, at); });
  }

  /// A block splits into warps if there is a task for each, since a warp sums without barriers.
  template <class Body>
  GRADUS_HOST_DEVICE void share_tasks(Index tasks, Body body) const {
    const bool splits = size >= kWarp && tasks >= size / kWarp;
    const ThreadTeam part = splits ? ThreadTeam{member % kWarp, kWarp} : *this;
    GRADUS_NO_UNROLL
    for (Index task = splits ? member / kWarp : 0; task < tasks; task += splits ? size / kWarp : 1)
      body(task, part);
  }

  /// The online softmax, in one read of x: a member rescales its sum whenever its maximum grows.
  template <Floating T>
  GRADUS_HOST_DEVICE gradus::detail::ExpSum<A> exp_sum(const T* x, Index columns) const {
    constexpr A kLargest = gradus::detail::kLargest<A>;  // The shift stays finite, because ∞ - ∞ would be NaN.
    A shift = -kLargest, sum = 0;
    const auto add = [&](Pack<A, kLanes> values) {
      const A top = std::fmin(fold(shift, values, Max{}), kLargest);
      sum = fold(sum * exp(shift - top), exp(values - top), Add{});
      shift = top;
    };
    Index first = Index{kLanes} * member;
    if (StoredPack<T, kLanes>::misalignment(x) == 0) {
      GRADUS_NO_UNROLL
      for (; first + stride() + kLanes <= columns; first += 2 * stride()) {  // Two loads in flight
        const auto one = load_pack<A, kLanes>(x + first), next = load_pack<A, kLanes>(x + first + stride());
        add(one);
        add(next);
      }
    }
    GRADUS_NO_UNROLL
    for (; first < columns; first += stride()) add(load_padded(x + first, columns - first));
    const A top = reduce_members(shift, Max{}), total = reduce_members(sum * exp(shift - top), Add{});
    return {total == 0 ? 0 : top, total};
  }

 private:
  GRADUS_HOST_DEVICE Index stride() const { return Index{kLanes} * size; }

  /// A pack that has -∞ after its first `count` lanes.
  template <Floating T>
  GRADUS_HOST_DEVICE static Pack<A, kLanes> load_padded(const T* source, Index count) {
    if (count >= kLanes && StoredPack<T, kLanes>::misalignment(source) == 0) return load_pack<A, kLanes>(source);
    Pack<A, kLanes> values;
    for (int i = 0; i < kLanes; ++i) values.lanes[i] = i < count ? load_number<A>(source + i) : -kInfinity<A>;
    return values;
  }

  /// Calls action(at) for this member's columns. It may touch only the rows that `body` does.
  template <class Body, class Action>
  GRADUS_HOST_DEVICE void visit(Index columns, Body& body, Action action) const {
    Index first = Index{kLanes} * member;
    if (first + kLanes <= columns) {
      unsigned misalignment = 0;
      body(AlignmentProbe<A, kLanes>{&misalignment});
      GRADUS_NO_UNROLL
      for (; misalignment == 0 && first + kLanes <= columns; first += stride())
        action(PackCursor<A, kLanes>{first});
    }
    GRADUS_NO_UNROLL
    for (Index column = first; column < columns; column += (column + 1) % kLanes != 0 ? 1 : stride() - kLanes + 1)
      action(ColumnCursor<A>{column});
  }

  template <class Term, class Join>
  GRADUS_HOST_DEVICE A reduce(Index columns, Term term, A total, Join join) const {
    visit(columns, term, [&](auto at) { total = fold(total, term(at), join); });
    return reduce_members(total, join);
  }

  /// The order is fixed, and every member ends with the same bits.
  template <class Join>
  GRADUS_HOST_DEVICE A reduce_members(A total, Join join) const {
    if (size == 1) return total;
    total = reduce_warp(total, join);
    if (size > kWarp) {
      A* const totals = shared_numbers<A>();
      if (member % kWarp == 0) totals[member / kWarp] = total;
      sync_block();
      total = totals[0];
      GRADUS_NO_UNROLL
      for (int warp = 1; warp < size / kWarp; ++warp) total = join(total, totals[warp]);
    }
    sync();  // All have read the totals, and the row, before anyone writes again.
    return total;
  }
};

}  // namespace gradus::cuda::detail
