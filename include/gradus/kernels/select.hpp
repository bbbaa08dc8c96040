#pragma once

// Kernels that choose elements by index or by rank. A device that checks indices late still runs them, so they
// pass over an index that is out of range.

#include "gradus/core/layout.hpp"
#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// y[line, j] = x[line, indices[line, j]]. The indices are [outer, picks, inner], or [picks] shared by all lines.
template <Element T>
struct Gather {
  const T* x;
  const Index* indices;
  T* y;
  Lines lines;
  Index picks;
  bool shares_indices;

  GRADUS_HOST_DEVICE void operator()(Index line) const {
    const Index from = lines.start(line, lines.size), to = lines.start(line, picks);
    for (Index j = 0; j < picks; ++j) {
      const Index index = indices[shares_indices ? j : to + j * lines.inner];
      if (index >= 0 && index < lines.size) y[to + j * lines.inner] = x[from + index * lines.inner];
    }
  }
};

/// Gather's adjoint: x[line, indices[line, j]] += y[line, j]. One worker owns a line, so repeats add in order.
template <Floating T>
struct ScatterLine {
  Wide<T>* x;
  const Index* indices;
  const T* y;
  Lines lines;
  Index picks;
  bool shares_indices;

  GRADUS_HOST_DEVICE void operator()(Index line) const {
    const Index to = lines.start(line, lines.size), from = lines.start(line, picks);
    for (Index j = 0; j < picks; ++j) {
      const Index index = indices[shares_indices ? j : from + j * lines.inner];
      if (index >= 0 && index < lines.size)
        x[to + index * lines.inner] += static_cast<Wide<T>>(y[from + j * lines.inner]);
    }
  }
};

/// y[i] = table[ids[i]]
template <Floating From, Floating To>
struct GatherRows {
  using Stored = To;
  const From* table;
  const Index* ids;
  To* y;
  Index width, table_rows;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const Index id = ids[row];
    if (id < 0 || id >= table_rows) return;
    team.each(width, [&](auto at) { at.store(y + row * width, at.load(table + id * width)); });
  }
};

/// The indices of the k best elements of each line, best first. NaN counts as largest; ties go to the lower index.
template <Element T>
struct TopK {
  const T* x;
  Index* indices;
  Lines lines;
  Index k;
  bool largest;

  GRADUS_HOST_DEVICE void operator()(Index line) const {
    const T* values = x + lines.start(line, lines.size);
    Index* const best = indices + lines.start(line, k);
    const Index stride = lines.inner;
    const auto beats = [&](Index a, Index b) {
      const auto u = static_cast<Wide<T>>(values[a * stride]), v = static_cast<Wide<T>>(values[b * stride]);
      if (u == v || (is_nan(u) && is_nan(v))) return a < b;
      return (u > v || is_nan(u)) == largest;
    };
    // `best` is a heap with the worst of the chosen on top. This puts `index` at `slot` and lets it sink.
    const auto sink = [&](Index index, Index slot, Index size) {
      for (Index child = 2 * slot + 1; child < size; slot = child, child = 2 * slot + 1) {
        if (child + 1 < size && beats(best[child * stride], best[(child + 1) * stride])) ++child;
        if (!beats(index, best[child * stride])) break;
        best[slot * stride] = best[child * stride];
      }
      best[slot * stride] = index;
    };
    for (Index i = k - 1; i >= 0; --i) sink(i, i, k);
    for (Index i = k; i < lines.size && k > 0; ++i) {
      if (beats(i, best[0])) sink(i, 0, k);
    }
    for (Index size = k - 1; size > 0; --size) {
      const Index worst = best[0];
      sink(best[size * stride], 0, size);
      best[size * stride] = worst;
    }
  }
};

}  // namespace gradus::detail
