#pragma once

// Runs the row kernels of kernels/ on the GPU.

#include "gradus/backend/cuda/launch.hpp"
#include "gradus/backend/cuda/quad.hpp"
#include "gradus/kernels/team.hpp"

namespace gradus::cuda::detail {

/// Four columns, or the shorter tail of a row.
template <std::floating_point A>
struct Cursor {
  Index first;
  int count;

  template <Element T>
  GRADUS_HOST_DEVICE Quad<A> load(const T* row) const {
    return load_quad<A>(row + first, 1, count);
  }

  template <Element T>
  GRADUS_HOST_DEVICE void store(T* row, Quad<A> value) const {
    store_quad(row + first, 1, count, value);
  }

  GRADUS_HOST_DEVICE Quad<A> column() const { return Quad<A>(first) + Quad<A>(0, 1, 2, 3); }

  template <class Function>
  GRADUS_HOST_DEVICE Quad<A> generate(Function function) const {
    Quad<A> values;
    for (int lane = 0; lane < 4; ++lane)
      values.lanes[lane] = lane < count ? static_cast<A>(function(first + lane)) : 0;
    return values;
  }
};

/// The team of kernels/team.hpp as one warp, or as a whole block.
template <std::floating_point A>
struct ThreadTeam {
  int member, size;

  GRADUS_HOST_DEVICE bool leads() const { return member == 0; }
  GRADUS_HOST_DEVICE void sync() const {
    if (size == kWarp) {
      sync_warp();
    } else {
      sync_block();
    }
  }

  template <class Body>
  GRADUS_HOST_DEVICE void each(Index columns, Body body) const {
    for (Index first = Index{4} * member; first < columns; first += Index{4} * size) {
      body(Cursor<A>{first, static_cast<int>(smaller(4, columns - first))});
    }
  }

  template <class Term>
  GRADUS_HOST_DEVICE A sum(Index columns, Term term) const {
    return reduce(columns, term, 0, [](A a, A b) { return a + b; });
  }

  /// A NaN may be passed over.
  template <class Term>
  GRADUS_HOST_DEVICE A max(Index columns, Term term) const {
    return reduce(columns, term, -kInfinity<A>, [](A a, A b) { return std::fmax(a, b); });
  }

 private:
  /// The order is fixed, and every member ends with the same bits.
  template <class Term, class Join>
  GRADUS_HOST_DEVICE A reduce(Index columns, Term term, A identity, Join join) const {
    A total = identity;
    each(columns, [&](Cursor<A> at) {
      const Quad<A> terms = term(at);
      for (int lane = 0; lane < 4; ++lane) total = lane < at.count ? join(total, terms.lanes[lane]) : total;
    });
    for (int distance = kWarp / 2; distance > 0; distance /= 2) total = join(total, swap_lanes(total, distance));
    if (size > kWarp) {
      A* const totals = shared_numbers<A>();
      if (member % kWarp == 0) totals[member / kWarp] = total;
      sync_block();
      total = identity;
      for (int warp = 0; warp < size / kWarp; ++warp) total = join(total, totals[warp]);
    }
    sync();  // All have read the totals, and the row, before anyone writes again.
    return total;
  }
};

template <std::floating_point A, class Kernel>
GRADUS_KERNEL rows_kernel(const GRADUS_IN_PLACE Kernel kernel, Index count, int team_size) {
  const ThreadTeam<A> team{thread_in_block() % team_size, team_size};
  const int teams = threads_in_block() / team_size;
  for (Index row = block_in_grid() * teams + thread_in_block() / team_size; row < count;
       row += blocks_in_grid() * teams) {
    kernel(row, team);
  }
}

/// A warp needs no barriers. A wide row gets a block, so that it is still in the cache for its next pass.
template <std::floating_point A, class Kernel>
void rows(Index count, Index width, const Kernel& kernel) {
  const int team_size = width > 4096 ? kBlock : kWarp;
  launch(rows_kernel<A, Kernel>, ceil_div(count * team_size, kBlock), block_for(count * team_size), kernel, count,
         team_size);
}

}  // namespace gradus::cuda::detail
