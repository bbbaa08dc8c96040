#pragma once

// The cursors of kernels/team.hpp on the GPU.

#include "gradus/backend/cuda/access.hpp"

namespace gradus::cuda::detail {

/// A whole pack of columns, in rows that are all aligned.
template <std::floating_point A, int kLanes>
struct PackCursor {
  using R = Pack<A, kLanes>;
  Index first;

  template <Element T>
  GRADUS_HOST_DEVICE R load(const T* row) const {
    return load_pack<A, kLanes>(row + first);
  }

  template <Element T>
  GRADUS_HOST_DEVICE void store(T* row, R value) const {
    store_pack(row + first, value);
  }

  GRADUS_HOST_DEVICE R column() const {
    R columns = first;
    for (int lane = 1; lane < kLanes; ++lane) columns.lanes[lane] += static_cast<A>(lane);
    return columns;
  }

  template <class Function>
  GRADUS_HOST_DEVICE R generate(Function function) const {
    R values;
    GRADUS_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) values.lanes[lane] = static_cast<A>(function(first + lane));
    return values;
  }
};

/// One column: of a row's tail, or of a row that is not aligned.
template <std::floating_point A>
struct ColumnCursor {
  Index first;

  template <Element T>
  GRADUS_HOST_DEVICE A load(const T* row) const {
    return load_number<A>(row + first);
  }

  template <Element T>
  GRADUS_HOST_DEVICE void store(T* row, A value) const {
    store_number(row + first, value);
  }

  GRADUS_HOST_DEVICE A column() const { return static_cast<A>(first); }

  template <class Function>
  GRADUS_HOST_DEVICE A generate(Function function) const {
    return static_cast<A>(function(first));
  }
};

/// Touches no memory, and only notes whether the rows that it is given are aligned. The compiler reduces a loop's
/// body with this cursor to a test of its pointers, so the loop itself needs no test before each access.
template <std::floating_point A, int kLanes>
struct AlignmentProbe {
  unsigned* misalignment;

  template <Element T>
  GRADUS_HOST_DEVICE A load(const T* row) const {
    *misalignment |= StoredPack<T, kLanes>::misalignment(row);
    return 0;
  }

  template <Element T>
  GRADUS_HOST_DEVICE void store(T* row, A /*value*/) const {
    load(row);
  }

  GRADUS_HOST_DEVICE A column() const { return 0; }

  template <class Function>
  GRADUS_HOST_DEVICE A generate(Function /*function*/) const {
    return 0;
  }
};

}  // namespace gradus::cuda::detail
