#pragma once

// A product with very few rows, as in generation. Its time is the time to read b, so b is read once and in place.

#include "gradus/backend/cpu/gemm/gemm.hpp"

namespace gradus::cpu::detail {

template <Floating In, Floating Out>
bool suits_gemv(const Gemm<In, Out>& p) {
  return p.m <= 3 && p.a.column_stride == 1 && p.b.row_stride == 1;
}

/// sums[j·sum_stride] = x · lines[j], for kLines contiguous lines that lie `stride` apart.
template <int kLines, Floating T>
[[gnu::flatten]] void dot_lines(const T* x, const T* lines, Index stride, Index depth, Wide<T>* sums,
                                Index sum_stride) {
  using L = Lanes<Wide<T>>;
  constexpr Index kBytesAhead = 1024;
  typename L::R totals[kLines];
#pragma GCC unroll 8
  for (int line = 0; line < kLines; ++line) totals[line] = 0;
  VectorTeam<Wide<T>>{}.each(depth, [&](auto at) {
    const auto left = at.load(x);
#pragma GCC unroll 8
    for (int line = 0; line < kLines; ++line) {
      __builtin_prefetch(reinterpret_cast<const char*>(lines + line * stride + at.first) + kBytesAhead);
      totals[line] = L::multiply_add(left, at.load(lines + line * stride), totals[line]);
    }
  });
#pragma GCC unroll 8
  for (int line = 0; line < kLines; ++line) sums[line * sum_stride] = L::sum(totals[line]);
}

template <Floating T>
void dot_each_line(const T* x, const T* lines, Index stride, Index count, Index depth, Wide<T>* sums) {
  // Four lines from far apart make four long streams, which memory serves faster than many short ones.
  const Index quarter = count / 4;
  for (Index line = 0; line < quarter; ++line)
    dot_lines<4>(x, lines + line * stride, quarter * stride, depth, sums + line, quarter);
  for (Index line = 4 * quarter; line < count; ++line)
    dot_lines<1>(x, lines + line * stride, 0, depth, sums + line, 0);
}

template <Floating In, Floating Out>
void gemv(const Gemm<In, Out>& problem) {
  constexpr Index kMaxColumns = 128;
  const Index width = smaller(kMaxColumns, round_up(ceil_div(problem.n, threads()), 16));
  const Index groups = ceil_div(problem.n, width);
  parallel_ranges(problem.batch * groups, width * problem.k / 2, [&](Index first, Index last) {
    for (Index task = first; task < last; ++task) {
      const Gemm<In, Out> p = batch_element(problem, task / groups);
      const Index column = task % groups * width, columns = smaller(width, p.n - column);
      for (Index row = 0; row < p.m; ++row) {
        Wide<In> sums[kMaxColumns];
        dot_each_line(p.a.at(row, 0), p.b.at(0, column), p.b.column_stride, columns, p.k, sums);
        finish_rows(p, sums, 0, row, 1, column, columns);
      }
    }
  });
}

}  // namespace gradus::cpu::detail
