#pragma once

// Kernels that sum along rows and columns.
// Long sums go piece by piece, and the pieces' sums are summed again. The pieces depend on the shape alone.

#include "gradus/core/layout.hpp"
#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// [rows, size] → [rows, pieces]
template <Floating T>
struct SumRowPieces {
  using Stored = T;
  static constexpr Index kPiece = 2048;
  const T* x;
  Wide<T>* sums;
  Index size, pieces;

  GRADUS_HOST_DEVICE void operator()(Index task, Team auto team) const {
    const Index start = task % pieces * kPiece;
    const T* piece = x + task / pieces * size + start;
    const auto sum = team.sum(smaller(kPiece, size - start), [&](auto at) { return at.load(piece); });
    if (team.is_first()) sums[task] = sum;
  }
};

/// [outer, size, inner] → [outer, pieces, inner]
template <Floating T>
struct SumColumnPieces {
  using Stored = T;
  static constexpr Index kColumns = 256;
  const T* x;
  Wide<T>* sums;
  Lines lines;
  Index pieces, piece;  // How many there are, and the rows in one

  GRADUS_HOST_DEVICE Index spans() const { return ceil_div(lines.inner, kColumns); }

  GRADUS_HOST_DEVICE void operator()(Index task, Team auto team) const {
    const Index column = task % spans() * kColumns, number = task / spans(), first = number % pieces * piece;
    const T* rows = x + (number / pieces * lines.size + first) * lines.inner + column;
    Wide<T>* sum = sums + number * lines.inner + column;
    const Index count = smaller(piece, lines.size - first);
    for (Index row = 0; row < count; row += 4) {  // Four rows at a time are few enough to stay in the cache.
      const T* const four = rows + row * lines.inner;
      team.each(smaller(kColumns, lines.inner - column), [&](auto at) {
        auto total = at.load(four);
        for (int next = 1; next < 4 && row + next < count; ++next) total += at.load(four + next * lines.inner);
        at.store(sum, row == 0 ? total : at.load(sum) + total);
      });
    }
  }
};

/// Runs `kernel(row, team, sums)` over a strip of rows. The kernel adds its row's terms to the strip's column sums.
template <std::floating_point A, class Kernel>
struct StripOfRows {
  using Stored = typename Kernel::Stored;
  static constexpr Index kRows = 16;
  Kernel kernel;
  A* sums;  // [strips, width]
  Index rows, width;

  GRADUS_HOST_DEVICE void operator()(Index strip, Team auto team) const {
    A* const strip_sums = sums + strip * width;
    team.each(width, [&](auto at) { at.store(strip_sums, A(0)); });
    team.sync();
    for (Index row = strip * kRows; row < smaller(rows, (strip + 1) * kRows); ++row) kernel(row, team, strip_sums);
  }
};

/// A running sum along each line, from its start or from its end.
template <Numeric T>
struct RunningSum {
  const T* x;
  T* y;
  Lines lines;
  bool from_end;

  GRADUS_HOST_DEVICE void operator()(Index line) const {
    const Index start = lines.start(line, lines.size);
    std::conditional_t<Floating<T>, double, Index> sum = 0;
    for (Index i = 0; i < lines.size; ++i) {
      const Index at = start + (from_end ? lines.size - 1 - i : i) * lines.inner;
      sum += static_cast<Wide<T>>(x[at]);
      y[at] = static_cast<T>(sum);
    }
  }
};

/// The exact sum of each line of integers or flags.
template <Element T>
struct CountLine {
  const T* x;
  Index* sums;
  Lines lines;

  GRADUS_HOST_DEVICE void operator()(Index line) const {
    Index sum = 0;
    for (Index i = 0; i < lines.size; ++i) sum += x[lines.start(line, lines.size) + i * lines.inner];
    sums[line] = sum;
  }
};

}  // namespace gradus::detail
