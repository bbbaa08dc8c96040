#pragma once

// Matrix products in float and bf16. A task owns a block of c and walks the depth in slices. It packs a slice of b,
// which then stays in the L2 cache, and passes a few rows of a at a time over it.
//
// The slices depend on k alone, so an element of c is the same however the blocks are assigned to threads.

#include "gradus/backend/cpu/gemm/gemm_pack.hpp"
#include "gradus/backend/cpu/memory.hpp"

namespace gradus::cpu::detail {

inline constexpr Index kSliceSteps = 256;
inline constexpr Index kBlockColumns = 256;
inline constexpr Index kBlockRows = 1536;
inline constexpr Index kBandRows = 48;  // Rows of a that are packed together.

/// c = alpha·sums + beta·addend + bias, for `rows` rows from (row, column).
template <Floating In, Floating Out>
[[gnu::noinline, gnu::flatten]] void finish_rows(const Gemm<In, Out>& p, const Wide<In>* sums, Index stride,
                                                 Index row, Index rows, Index column, Index columns) {
  const auto alpha = p.alpha, beta = p.beta;
  const auto* const bias = p.bias == nullptr ? nullptr : p.bias + column;
  for (Index i = 0; i < rows; ++i, sums += stride) {
    Out* const c = p.c.at(row + i, column);
    const Out* const addend = p.addend == nullptr ? nullptr : p.addend + (c - p.c.data);
    VectorTeam<Wide<In>>{}.each(columns, [&](auto at) {
      using L = Lanes<Wide<In>>;
      auto value = bias == nullptr ? at.load(sums) * alpha : L::multiply_add(at.load(sums), alpha, at.load(bias));
      if (addend != nullptr) value = L::multiply_add(at.load(addend), beta, value);
      at.store(c, value);
    });
  }
}

/// One matrix of a batch.
template <Floating In, Floating Out>
Gemm<In, Out> batch_element(Gemm<In, Out> p, Index index) {
  if (p.addend != nullptr) p.addend += index * p.c.batch_stride;
  p.a = p.a[index];
  p.b = p.b[index];
  p.c = p.c[index];
  p.batch = 1;
  return p;
}

/// The rows [row, row + rows) and columns [column, column + columns) of c.
template <class Step, Floating In, Floating Out>
void multiply_block(const Gemm<In, Out>& p, Index first_row, Index rows, Index column, Index columns) {
  constexpr Index kBandStride = kBandRows;
  const Index slices = larger(1, ceil_div(p.k, kSliceSteps * Step::kDepth));
  const Index slice_depth = round_up(ceil_div(p.k, slices), 16);
  const Index padded_columns = round_up(columns, kPanelWidth), panel_count = padded_columns / kPanelWidth;

  // Sums build up in c itself when they need no more work, or else in working memory.
  bool in_place = false;
  if constexpr (std::same_as<Out, float>) {
    const bool adds_to_c = p.addend == p.c.data && p.beta == 1;
    in_place =
        p.alpha == 1 && p.bias == nullptr && (p.addend == nullptr || adds_to_c) && p.n % Lanes<float>::kSize == 0;
  }
  const Index sum_rows = in_place ? 0 : slices > 1 ? rows : kTileRows;
  Scratch scratch(
      Scratch::bytes_for<float>(kSliceSteps * (padded_columns + kBandStride + 8) + sum_rows * padded_columns));
  auto* const panels = scratch.take<float>(kSliceSteps * padded_columns);
  auto* const band_buffer = scratch.take<float>(kSliceSteps * kBandStride);
  auto* const tile_buffer = scratch.take<float>(kSliceSteps * 8);
  auto* const sum_buffer = scratch.take<float>(sum_rows * padded_columns);

  for (Index start = 0; start < larger(p.k, 1); start += larger(slice_depth, 1)) {
    const Index depth = smaller(slice_depth, p.k - start), steps = ceil_div(depth, Step::kDepth);
    const bool is_last = start + depth == p.k;
    pack_panels<Step>(p.b.from(start, column), depth, columns, panels, steps);

    const Index next_depth = smaller(slice_depth, p.k - start - depth);
    PendingLines next_slice(p.b.from(start + depth, column), next_depth, columns);
    const Index rows_to_fetch_slice =
        kBandRows + kTileRows * next_slice.count() / (PrefetchList::kCapacity / 4 * panel_count);

    const Index band_rows = p.a.column_stride == 1 ? kTileRows : kBandRows;
    for (Index band = 0; band < rows; band += band_rows) {
      const Index band_size = smaller(band_rows, rows - band);
      const auto source = p.a.from(first_row + band, start);
      const Matrix<const float> a =
          p.a.column_stride == 1 ? rows_as_words<Step>(source, band_size, depth, band_buffer)
                                 : columns_as_words<Step>(source, band_size, depth, band_buffer, kBandStride);
      const bool ends_slice = band + band_size == rows;
      PendingLines next_band =
          ends_slice ? PendingLines(p.a.from(first_row, start + depth), smaller(band_rows, rows), next_depth)
                     : PendingLines(source.from(band_size, 0), smaller(band_rows, rows - band - band_size), depth);
      const Index lines_of_band = ceil_div(next_band.count(), ceil_div(band_size, kTileRows) * panel_count);
      for (Index offset = 0; offset < band_size; offset += kTileRows) {
        const Index row = first_row + band + offset, count = smaller(kTileRows, band_size - offset);
        Tile<float> tile{steps, a.from(offset, 0), panels, kPanelWidth, sum_buffer, padded_columns, start > 0};
        if (kTilePacks == 2 && a.column_stride != 1) tile.a = compacted(tile.a, steps, tile_buffer);
        if (in_place) {
          tile.c = reinterpret_cast<float*>(p.c.at(row, column));
          tile.c_stride = p.c.row_stride;
          tile.accumulate = start > 0 || p.addend != nullptr;
        } else if (slices > 1) {
          tile.c += (band + offset) * padded_columns;
        }
        float* const sums = tile.c;
        for (Index done = 0; done < columns;
             done += kPanelWidth, tile.b += steps * kPanelWidth, tile.c += kPanelWidth) {
          const Index width = smaller(kPanelWidth, columns - done);
          PrefetchList prefetches(steps);
          if (in_place || is_last) {
            const auto block = p.c.from(row, column + done);
            prefetches.take_all({block, count, width});
            if (p.addend != nullptr && p.addend != p.c.data)
              prefetches.take_all(
                  {Matrix<const Out>{p.addend + (block.data - p.c.data), block.row_stride}, count, width});
          }
          prefetches.take_from(next_band, lines_of_band);
          if (rows - band <= rows_to_fetch_slice) prefetches.take_from(next_slice, PrefetchList::kCapacity / 4);
          tile.prefetches = prefetches.lines;
          tile.prefetch_count = prefetches.count;
          multiply_tile<Step>(tile, count, width);
        }
        if (!in_place && is_last) finish_rows(p, sums, padded_columns, row, count, column, columns);
      }
    }
  }
}

/// A way to multiply blocks: the rows that it takes at once, and what packing a number costs in its multiply-adds.
struct VectorBlocks {
  static constexpr Index kRows = kTileRows;
  static constexpr Index kPackCost = 12;

  template <Floating In, Floating Out>
  static void multiply(const Gemm<In, Out>& p, Index row, Index rows, Index column, Index columns) {
    multiply_block<StepFor<In>>(p, row, rows, column, columns);
  }
};

}  // namespace gradus::cpu::detail
