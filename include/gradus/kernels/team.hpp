#pragma once

// The interface between a row kernel and the device that runs it.
//
// A row kernel is a struct with `operator()(Index row, Team team)`. The team is whatever works on one row together:
// the lanes of a CPU vector, or a GPU warp. It offers
//
//   team.each(n, [&](auto at) { ... })           visits columns [0, n)
//   team.sum(n, [&](auto at) { return ...; })    the same, and gives every member the sum; also team.max
//   team.is_first()                                 true for one member, which writes a row's single results
//
// and the cursor `at` stands on as many columns as the device handles at once:
//
//   at.load(row)  at.store(row, value)           in the wide type, whatever the row stores
//   at.column()                                  the column numbers, exact up to 2^24 in float
//   at.generate([&](Index column) { ... })       values computed one column at a time
//
// A member always gets the same column numbers, so it may read back what it stored through the same pointer.
// To read what another member stored, call team.sync() first.
// A body acts only through its cursor: a GPU also calls it once with a cursor that just looks at the pointers.
//
// A kernel may name its rows' type as `using Stored = T`, so that a GPU's cursor spans 16 bytes of them.

#include "gradus/kernels/real.hpp"

namespace gradus {

template <class T>
concept Team = requires(const T team) {
  { team.is_first() } -> std::same_as<bool>;
};

namespace detail {

/// A GPU's team, whose members can work apart.
template <class T>
concept TeamOfThreads = Team<T> && T::kIsThreads;

/// body(segment, at) for the columns of several segments, each of which may be too short to occupy the team.
template <Team T, class Body>
GRADUS_HOST_DEVICE void each_in_segments(T team, Index segments, Index columns, Body body) {
  if constexpr (TeamOfThreads<T>) {
    team.each_in_segments(segments, columns, body);
  } else {
    for (Index segment = 0; segment < segments; ++segment) team.each(columns, [&](auto at) { body(segment, at); });
  }
}

/// body(task, part) for independent tasks, where `part` is the team or a part of it. A task always gets the same
/// part.
template <Team T, class Body>
GRADUS_HOST_DEVICE void share_tasks(T team, Index tasks, Body body) {
  if constexpr (TeamOfThreads<T>) {
    team.share_tasks(tasks, body);
  } else {
    for (Index task = 0; task < tasks; ++task) body(task, team);
  }
}

}  // namespace detail

/// Where a kernel writes a gradient: the first contribution overwrites, later ones add. Null if none is wanted.
template <Floating T>
struct Destination {
  T* data = nullptr;
  bool accumulate = false;

  template <class Cursor, Real R>
  GRADUS_HOST_DEVICE void write(Cursor at, Index offset, R value) const {
    at.store(data + offset, accumulate ? at.load(data + offset) + value : value);
  }
};

}  // namespace gradus
