#pragma once

// Copies of small matrices into and out of a kernel's working memory, converting on the way.

#include "gradus/backend/cpu/prefetch.hpp"
#include "gradus/backend/cpu/rows.hpp"

namespace gradus::cpu::detail {

/// target[row, column] = scale·source[row, column]
template <Floating From, Floating To>
[[gnu::flatten]] void copy_block(const From* source, Index source_stride, To* target, Index target_stride,
                                 Index rows, Index columns, Wide<From> scale = 1) {
  for (Index row = 0; row < rows; ++row, source += source_stride, target += target_stride) {
    VectorTeam<Wide<From>>{}.each(columns, [&](auto at) { at.store(target, at.load(source) * scale); });
  }
}

/// target[column, row] = source[row, column]. Between floats it moves bits, so it serves pairs of bf16 too.
template <Floating From, Floating To>
[[gnu::noinline, gnu::flatten]] void transpose_block(const From* source, Index source_stride, To* target,
                                                     Index target_stride, Index rows, Index columns) {
  using L = Lanes<Wide<From>>;
  const Index whole_rows = rows - rows % L::kSize, whole_columns = columns - columns % L::kSize;
  for (Index row = 0; row < whole_rows; row += L::kSize) {
    for (Index column = 0; column < whole_columns; column += L::kSize) {
      typename L::R block[L::kSize];
#pragma GCC unroll 16
      for (int i = 0; i < L::kSize; ++i) block[i] = L::load(source + (row + i) * source_stride + column);
      L::transpose(block);
#pragma GCC unroll 16
      for (int i = 0; i < L::kSize; ++i) L::store(target + (column + i) * target_stride + row, block[i]);
    }
  }
  for (Index row = whole_columns == columns ? whole_rows : 0; row < rows; ++row) {
    for (Index column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      From value;
      std::memcpy(static_cast<void*>(&value), source + row * source_stride + column, sizeof value);
      target[column * target_stride + row] = static_cast<To>(value);
    }
  }
}

}  // namespace gradus::cpu::detail
