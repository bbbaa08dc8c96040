#pragma once

// A product with very few rows, as in generation. Its time is the time to read b, so b is read once and in place.

#include "gradus/backend/cpu/gemm/gemm.hpp"

namespace gradus::cpu::detail {

template <Floating In, Floating Out>
bool suits_gemv(const Gemm<In, Out>& p) {
  return p.m <= (p.n * p.k < Index{1} << 16 ? 3 : 16) && p.a.column_stride == 1 && p.b.row_stride == 1;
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

/// Three lines by this many rows of x fill the registers.
inline constexpr Index kRowsInDot = Lanes<float>::kSize == 16 ? 8 : 4;
inline constexpr Index kMaxColumns = 128;

/// sums[i·kMaxColumns + at[j]] = x[i] · lines[at[j]]. Each has the bits that `dot_lines` gives.
template <Floating T>
[[gnu::flatten]] void dot_rows(const T* const (&x)[kRowsInDot], const T* lines, Index stride, const Index (&at)[3],
                               Index depth, Wide<T>* sums) {
  using L = Lanes<Wide<T>>;
  constexpr Index kBytesAhead = 2048;
  const T* const first[3] = {lines + at[0] * stride, lines + at[1] * stride, lines + at[2] * stride};
  typename L::R totals[kRowsInDot][3];
#pragma GCC unroll 8
  for (auto& of_row : totals) of_row[0] = of_row[1] = of_row[2] = 0;
  VectorTeam<Wide<T>>{}.each(depth, [&](auto cursor) {
    const typename L::R right[3] = {cursor.load(first[0]), cursor.load(first[1]), cursor.load(first[2])};
#pragma GCC unroll 3
    for (const T* line : first)
      __builtin_prefetch(reinterpret_cast<const char*>(line + cursor.first) + kBytesAhead);
#pragma GCC unroll 8
    for (int row = 0; row < kRowsInDot; ++row) {
      const auto left = cursor.load(x[row]);
#pragma GCC unroll 3
      for (int line = 0; line < 3; ++line)
        totals[row][line] = L::multiply_add(left, right[line], totals[row][line]);
    }
  });
#pragma GCC unroll 8
  for (int row = 0; row < kRowsInDot; ++row) {
#pragma GCC unroll 3
    for (int line = 0; line < 3; ++line) sums[row * kMaxColumns + at[line]] = L::sum(totals[row][line]);
  }
}

/// Some columns of up to kRowsInDot rows. Where rows or lines run out, the last is taken again.
template <Floating In, Floating Out>
void multiply_rows(const Gemm<In, Out>& p, Index row, Index rows, Index column, Index columns) {
  Wide<In> sums[kRowsInDot * kMaxColumns];
  const In* x[kRowsInDot];
  for (Index i = 0; i < kRowsInDot; ++i) x[i] = p.a.at(row + smaller(i, rows - 1), 0);
  const Index third = ceil_div(columns, 3);
  for (Index line = 0; line < third; ++line) {
    const Index at[3] = {line, smaller(line + third, columns - 1), smaller(line + 2 * third, columns - 1)};
    dot_rows(x, p.b.at(0, column), p.b.column_stride, at, p.k, sums);
  }
  finish_rows(p, sums, kMaxColumns, row, rows, column, columns);
}

template <Floating In, Floating Out>
void gemv(const Gemm<In, Out>& problem) {
  const Index width = smaller(kMaxColumns, round_up(ceil_div(problem.n, threads()), 16));
  const Index groups = ceil_div(problem.n, width);
  parallel_ranges(problem.batch * groups, width * problem.k / 2, [&](Index first, Index last) {
    for (Index task = first; task < last; ++task) {
      const Gemm<In, Out> p = batch_element(problem, task / groups);
      const Index column = task % groups * width, columns = smaller(width, p.n - column);
      Index row = 0;
      for (; p.m - row > 2; row += kRowsInDot)
        multiply_rows(p, row, smaller(kRowsInDot, p.m - row), column, columns);
      for (; row < p.m; ++row) {
        Wide<In> sums[kMaxColumns];
        dot_each_line(p.a.at(row, 0), p.b.at(0, column), p.b.column_stride, columns, p.k, sums);
        finish_rows(p, sums, 0, row, 1, column, columns);
      }
    }
  });
}

}  // namespace gradus::cpu::detail
