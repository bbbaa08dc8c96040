#pragma once

// Runs row kernels on the CPU, with the lanes of one SIMD vector as the team.

#include "gradus/backend/cpu/lanes.hpp"
#include "gradus/backend/cpu/threads.hpp"
#include "gradus/kernels/team.hpp"

// Teams run kernels, which nvcc also compiles for the device, and host-only lambdas.
#ifdef __NVCC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 20013, 20015
#endif

namespace gradus::cpu::detail {

/// A pack of columns, or the shorter tail of a row.
template <Scalar A, bool kIsFull>
struct Cursor {
  using L = Lanes<A>;
  using R = typename L::R;
  Index first;
  int count;

  template <Element T>
  GRADUS_HOST_DEVICE R load(const T* row) const {
    return kIsFull ? L::load(row + first) : L::load(row + first, count);
  }

  template <Element T>
  GRADUS_HOST_DEVICE void store(T* row, R value) const {
    if constexpr (kIsFull) {
      L::store(row + first, value);
    } else {
      L::store(row + first, value, count);
    }
  }

  GRADUS_HOST_DEVICE R column() const { return L::counting_from(first); }

  template <std::invocable<Index> Function>
  GRADUS_HOST_DEVICE R generate(Function function) const {
    A values[L::kSize] = {};
    for (int lane = 0; lane < (kIsFull ? L::kSize : count); ++lane)
      values[lane] = static_cast<A>(function(first + lane));
    return L::load(values);
  }

  /// Replaces the padding lanes.
  GRADUS_HOST_DEVICE R padded_with(A filler, R value) const {
    return kIsFull ? value : select(L::counting_from(0) < R(count), value, R(filler));
  }
};

/// The team of kernels/team.hpp as the lanes of one vector.
template <Scalar A>
struct VectorTeam {
  using L = Lanes<A>;
  using R = typename L::R;

  GRADUS_HOST_DEVICE bool is_first() const { return true; }
  GRADUS_HOST_DEVICE void sync() const {}

  template <class Body>
  GRADUS_HOST_DEVICE void each(Index columns, Body body) const {
    Index first = 0;
    for (; first + L::kSize <= columns; first += L::kSize) body(Cursor<A, true>{first, L::kSize});
    if constexpr (L::kSize > 1) {
      if (first < columns) body(Cursor<A, false>{first, static_cast<int>(columns - first)});
    }
  }

  /// In blocks, because one running sum over a vocabulary would lose digits.
  template <class Term>
  GRADUS_HOST_DEVICE A sum(Index columns, Term term) const {
    constexpr Index kBlock = Index{64} * L::kSize;
    const Index whole = columns - columns % L::kSize;
    R total = 0;
    for (Index first = 0; first < whole;) {
      R part = 0;
      for (const Index end = smaller(first + kBlock, whole); first < end; first += L::kSize) {
        part += term(Cursor<A, true>{first, L::kSize});
      }
      total += part;
    }
    if constexpr (L::kSize > 1) {
      const Cursor<A, false> tail{whole, static_cast<int>(columns - whole)};
      if (whole < columns) total += tail.padded_with(0, term(tail));
    }
    return L::sum(total);
  }

  /// A NaN may be ignored.
  template <class Term>
  GRADUS_HOST_DEVICE A max(Index columns, Term term) const {
    R largest = -kInfinity<A>;
    each(columns, [&](auto at) { largest = L::max(largest, at.padded_with(-kInfinity<A>, term(at))); });
    return L::max(largest);
  }
};

/// The kernel comes by value, so that the compiler knows that no store can change its fields.
template <Scalar A, class Kernel>
[[gnu::flatten]] void run_rows(const Kernel kernel, Index first, Index last) {
  for (Index row = first; row < last; ++row) kernel(row, VectorTeam<A>{});
}

}  // namespace gradus::cpu::detail

#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif
