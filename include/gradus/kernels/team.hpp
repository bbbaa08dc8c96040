#pragma once

// The interface between a row kernel and the device that runs it.
//
// A row kernel is a struct with `operator()(Index row, Team team)`. The team is whatever works on one row together:
// the lanes of a CPU vector, or a GPU warp. It offers
//
//   team.each(n, [&](auto at) { ... })           visits columns [0, n)
//   team.sum(n, [&](auto at) { return ...; })    the same, and gives every member the sum; also team.max
//   team.leads()                                 true for one member, which writes a row's single results
//
// and the cursor `at` stands on as many columns as the device handles at once:
//
//   at.load(row)  at.store(row, value)           in the wide type, whatever the row stores
//   at.column()                                  the column numbers, exact up to 2^24 in float
//   at.generate([&](Index column) { ... })       values computed one column at a time
//
// A member always gets the same column numbers, so it may read back what it stored through the same pointer.
// To read what another member stored, call team.sync() first.

#include "gradus/kernels/real.hpp"

namespace gradus {

template <class T>
concept Team = requires(const T team) {
  { team.leads() } -> std::same_as<bool>;
};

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
