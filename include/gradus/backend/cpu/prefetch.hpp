#pragma once

// Software prefetching, for short strided rows that the hardware prefetcher misses.

#include "gradus/backend/problems.hpp"

namespace gradus::cpu::detail {

using namespace gradus::detail;

inline constexpr Index kLineBytes = 64;

template <class T>
void prefetch_rows(const T* first, Index stride, Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < columns; column += kLineBytes / sizeof(T))
      __builtin_prefetch(first + row * stride + column);
  }
}

/// The cache lines of a matrix that have not been prefetched yet.
class PendingLines {
 public:
  PendingLines() = default;
  template <class T>
  PendingLines(Matrix<T> matrix, Index rows, Index columns) {
    if (matrix.column_stride != 1) {
      matrix = matrix.transposed();
      std::swap(rows, columns);
    }
    row_ = reinterpret_cast<const char*>(matrix.data);
    stride_ = matrix.row_stride * Index{sizeof(T)};
    row_bytes_ = columns * Index{sizeof(T)};
    count_ = larger(rows, 0) * ceil_div(larger(row_bytes_, 0), kLineBytes);
  }

  Index count() const { return count_; }

  /// Moves up to `max_lines` lines to `lines`, and returns how many.
  Index take(Index max_lines, const char** lines) {
    max_lines = smaller(max_lines, count_);
    PendingLines next = *this;  // A local copy stays in registers.
    for (Index line = 0; line < max_lines; ++line, next.offset_ += kLineBytes) {
      if (next.offset_ >= row_bytes_) {
        next.row_ += next.stride_;
        next.offset_ = 0;
      }
      lines[line] = next.row_ + next.offset_;
    }
    next.count_ -= max_lines;
    *this = next;
    return max_lines;
  }

  /// Brings up to `max_lines` lines into the L2 cache.
  void fetch(Index max_lines) {
    max_lines = smaller(max_lines, count_);
    for (count_ -= max_lines; max_lines > 0; --max_lines, offset_ += kLineBytes) {
      if (offset_ >= row_bytes_) {
        row_ += stride_;
        offset_ = 0;
      }
      __builtin_prefetch(row_ + offset_, 0, 2);
    }
  }

 private:
  const char* row_ = nullptr;
  Index stride_ = 0, row_bytes_ = 0, offset_ = 0, count_ = 0;
};

/// Up to eight matrices that the next piece of work will need, to prefetch in order during this one.
class PrefetchQueue {
 public:
  void push(PendingLines lines) { parts_[size_++] = lines; }

  [[gnu::noinline]] void fetch(Index max_lines = 20) {
    for (; front_ < size_; ++front_) {
      const Index count = parts_[front_].count();
      parts_[front_].fetch(max_lines);
      if ((max_lines -= count) <= 0) return;
    }
  }

 private:
  PendingLines parts_[8];
  int front_ = 0, size_ = 0;
};

/// Cache lines for a tile to prefetch, one in each step. Prefetching them all at once would stall the core.
struct PrefetchList {
  static constexpr Index kCapacity = 256;

  explicit PrefetchList(Index steps) : capacity(smaller(steps, kCapacity)) {}

  void take_from(PendingLines& pending, Index max_lines) {
    count += pending.take(smaller(max_lines, capacity - count), lines + count);
  }
  void take_all(PendingLines pending) { take_from(pending, kCapacity); }

  Index capacity, count = 0;
  const char* lines[kCapacity];
};

}  // namespace gradus::cpu::detail
