#pragma once

// Kernels that choose elements by index or by rank. A device that checks indices late still runs them, so they
// pass over an index that is out of range.

#include "gradus/core/layout.hpp"
#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// Which elements of each line an op reads or writes.
struct Picks {
  Lines lines;
  const Index* indices;  // [outer, count, inner], or [count] for all lines
  Index count;
  bool is_shared;
  Index span;  // How many neighbours one task takes: many on a CPU, for its cache, and one on a GPU
};

template <Element T>
GRADUS_HOST_DEVICE void copy_elements(T* target, const T* source, Index count) {
  if (count == 1) {
    *target = *source;
  } else {
    memcpy(static_cast<void*>(target), source, static_cast<std::size_t>(count) * sizeof(T));
  }
}

/// y[line, j] = x[line, indices[line, j]]
template <Element T>
struct Gather {
  Picks p;
  const T* x;
  T* y;

  GRADUS_HOST_DEVICE Index spans() const { return ceil_div(p.count * p.lines.inner, p.span); }

  GRADUS_HOST_DEVICE void operator()(Index task) const {
    const Index inner = p.lines.inner, size = p.lines.size, outer = task / spans(), first = task % spans() * p.span;
    const Index end = smaller(first + p.span, p.count * inner);
    const T* const from = x + outer * size * inner;
    T* const to = y + outer * p.count * inner;
    const Index* const indices = p.indices + (p.is_shared ? 0 : outer * p.count * inner);
    if (inner == 1) {
      for (Index i = first; i < end; ++i) {
        if (indices[i] >= 0 && indices[i] < size) to[i] = from[indices[i]];
      }
      return;
    }
    for (Index i = first, length = 0; p.is_shared && i < end; i += length) {
      const Index index = indices[i / inner];
      length = smaller(inner - i % inner, end - i);
      if (index >= 0 && index < size) copy_elements(to + i, from + index * inner + i % inner, length);
    }
    for (Index i = p.is_shared ? end : first, column = first % inner; i < end; ++i) {
      if (indices[i] >= 0 && indices[i] < size) to[i] = from[indices[i] * inner + column];
      if (++column == inner) column = 0;
    }
  }
};

/// Gather's adjoint: x[line, indices[line, j]] += y[line, j], or = unless it `kAdds`. One task owns a line, so
/// repeats take effect in order.
template <Element T, bool kAdds>
struct Scatter {
  using Target = std::conditional_t<kAdds, Wide<T>, T>;
  Picks p;
  Target* x;
  const T* y;

  GRADUS_HOST_DEVICE Index spans() const { return ceil_div(p.lines.inner, p.span); }

  GRADUS_HOST_DEVICE void operator()(Index task) const {
    const Index inner = p.lines.inner, size = p.lines.size, count = p.count, outer = task / spans();
    const Index first = task % spans() * p.span, end = smaller(first + p.span, inner);
    const bool is_shared = p.is_shared;
    Target* const to = x + outer * size * inner;
    const T* const from = y + outer * count * inner;
    const Index* const indices = p.indices + (is_shared ? 0 : outer * count * inner);
    const auto write = [&](Index index, Index column, Index source) {
      if (index < 0 || index >= size) return;
      if constexpr (kAdds) {
        to[index * inner + column] += static_cast<Target>(from[source]);
      } else {
        to[index * inner + column] = from[source];
      }
    };
    for (Index j = 0; inner == 1 && j < count; ++j) write(indices[j], 0, j);
    for (Index j = 0; inner > 1 && j < count; ++j) {
      if constexpr (!kAdds) {
        if (is_shared && indices[j] >= 0 && indices[j] < size)
          copy_elements(to + indices[j] * inner + first, from + j * inner + first, end - first);
        if (is_shared) continue;
      }
      for (Index column = first; column < end; ++column)
        write(indices[is_shared ? j : j * inner + column], column, j * inner + column);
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

/// Whether x is a NaN that a comparison may not have told apart, as under -ffast-math.
template <Scalar A>
GRADUS_HOST_DEVICE bool hides_nan([[maybe_unused]] A x) {
#ifdef GRADUS_FAST_MATH
  return is_nan(x);
#else
  return false;
#endif
}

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
      // Most elements lose to the worst at a glance. Equal ones lose too, and a NaN needs a closer look.
      const auto at = [&](Index position) { return static_cast<Wide<T>>(values[position * stride]); };
      const Index end = is_nan(at(best[0])) ? 0 : lines.size;
      if (const auto worst = at(best[0]); largest) {
        while (i < end && at(i) <= worst && !hides_nan(at(i))) ++i;
      } else {
        while (i < end && at(i) >= worst && !hides_nan(at(i))) ++i;
      }
      if (i < lines.size && beats(i, best[0])) sink(i, 0, k);
    }
    for (Index size = k - 1; size > 0; --size) {
      const Index worst = best[0];
      sink(best[size * stride], 0, size);
      best[size * stride] = worst;
    }
  }
};

}  // namespace gradus::detail
