#pragma once

#include "gradus/backend/problems.hpp"

// The hardware does not foresee short rows that lie far apart, so the kernels ask for them ahead of time.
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

/// The cache lines of a matrix that have not been asked for yet.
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

  /// Moves up to `most` lines to `lines`, and returns how many.
  Index take(Index most, const char** lines) {
    most = smaller(most, count_);
    PendingLines next = *this;  // A local copy stays in registers.
    for (Index line = 0; line < most; ++line, next.offset_ += kLineBytes) {
      if (next.offset_ >= row_bytes_) {
        next.row_ += next.stride_;
        next.offset_ = 0;
      }
      lines[line] = next.row_ + next.offset_;
    }
    next.count_ -= most;
    *this = next;
    return most;
  }

 private:
  const char* row_ = nullptr;
  Index stride_ = 0, row_bytes_ = 0, offset_ = 0, count_ = 0;
};

/// Lines for a tile to ask for, one in each step. Asked for all at once, they would stall the core.
struct Wishlist {
  static constexpr Index kCapacity = 256;

  explicit Wishlist(Index steps) : room(smaller(steps, kCapacity)) {}

  void take_from(PendingLines& pending, Index most) {
    count += pending.take(smaller(most, room - count), lines + count);
  }
  void take_all(PendingLines pending) { take_from(pending, kCapacity); }

  Index room, count = 0;
  const char* lines[kCapacity];
};

}  // namespace gradus::cpu::detail
