#pragma once

// A block of a product in bf16 on the matrix unit. It follows gemm.hpp, with both operands padded to whole tiles.

#include "gradus/backend/cpu/gemm/amx.hpp"
#include "gradus/backend/cpu/gemm/gemm.hpp"

#ifdef GRADUS_MAY_HAVE_AMX

namespace gradus::cpu::detail {

/// Copies at most kPanelWidth rows of a into [rows, steps] words, with zeros after `depth`. `spare` is as large.
[[gnu::flatten]] inline void pack_band(Matrix<const bf16> source, Index rows, Index depth, Index steps, float* band,
                                       float* spare) {
  if (source.column_stride != 1) {
    pack_panels<PairStep>(source.transposed(), depth, rows, spare, steps);
    return transpose_block(spare, kPanelWidth, band, steps, steps, round_up(rows, Lanes<float>::kSize));
  }
  for (Index row = 0; row < rows; ++row) {
    for (Index first = 0; first < depth; first += 2 * kAmxSteps) {
      const auto present = static_cast<__mmask32>((std::uint64_t{1} << smaller(depth - first, 2 * kAmxSteps)) - 1);
      _mm512_storeu_si512(band + row * steps + first / 2, _mm512_maskz_loadu_epi16(present, source.at(row, first)));
    }
  }
}

struct AmxBlocks {
  static constexpr Index kRows = kAmxSide;
  static constexpr Index kPackCost = 60;

  template <Floating Out>
  [[gnu::flatten]] static void multiply(const Gemm<bf16, Out>& p, Index first_row, Index rows, Index column,
                                        Index columns) {
    const Index slices = ceil_div(p.k, 2 * kSliceSteps),
                slice_depth = round_up(ceil_div(p.k, slices), 2 * kAmxSteps);
    const Index padded_rows = round_up(rows, kAmxSide), padded_columns = round_up(columns, kPanelWidth);
    const Index sum_count = slices > 1 ? padded_rows * padded_columns : kAmxSide * kPanelWidth;
    Scratch scratch(Scratch::bytes_for<float>(kSliceSteps * (padded_columns + 2 * kPanelWidth) + sum_count));
    auto* const panels = scratch.take<float>(kSliceSteps * padded_columns);
    auto* const band = scratch.take<float>(slice_depth / 2 * kPanelWidth);
    auto* const spare = scratch.take<float>(slice_depth / 2 * kPanelWidth);
    auto* const sum_buffer = scratch.take<float>(sum_count);
    const Index band_rows = p.a.column_stride == 1 ? kAmxSide : kPanelWidth;
    const Amx amx;

    for (Index start = 0; start < p.k; start += slice_depth) {
      const Index depth = smaller(slice_depth, p.k - start), steps = round_up(ceil_div(depth, 2), kAmxSteps);
      pack_panels<PairStep>(p.b.from(start, column), depth, columns, panels, steps);
      // The unit outruns the memory, so the next operands and this result's place are fetched while it works.
      const Index rounds = steps / kAmxSteps * ceil_div(columns, kAmxSide);
      const Index next_depth = smaller(slice_depth, p.k - start - depth);
      PendingLines next_slice(p.b.from(start + depth, column), next_depth, columns), next_band;
      const Index lines_of_slice = ceil_div(next_slice.count(), rounds * padded_rows / kAmxSide);
      Index lines_of_band = 0;
      for (Index row = 0; row < rows; row += kAmxSide) {
        if (row % band_rows == 0) {
          const auto source = p.a.from(first_row + row, start);
          pack_band(source, smaller(band_rows, rows - row), depth, steps, band, spare);
          next_band =
              row + band_rows < rows
                  ? PendingLines(source.from(band_rows, 0), smaller(band_rows, rows - row - band_rows), depth)
                  : PendingLines(p.a.from(first_row, start + depth), smaller(band_rows, rows), next_depth);
          lines_of_band = ceil_div(next_band.count(), rounds * band_rows / kAmxSide);
        }
        PendingLines results(p.c.from(first_row + row + kAmxSide, column),
                             next_depth > 0 ? 0 : smaller(kAmxSide, rows - row - kAmxSide), columns);
        const Index lines_of_results = ceil_div(results.count(), rounds);
        const auto fetch = [&] {
          next_slice.fetch(lines_of_slice);
          next_band.fetch(lines_of_band);
          results.fetch(lines_of_results);
        };
        // Rows and columns past the end give sums that nothing reads.
        for (Index done = 0; done < columns; done += kPanelWidth) {
          const Index width = smaller(kPanelWidth, columns - done);
          float* const sums = sum_buffer + (slices > 1 ? row * padded_columns + done * kAmxSide : 0);
          for (Index half = 0; half < width; half += kAmxSide) {
            Amx::multiply({steps,
                           {band + row % band_rows * steps, steps},
                           panels + done * steps + half,
                           kPanelWidth,
                           sums + half,
                           kPanelWidth,
                           start > 0},
                          fetch);
          }
          if (start + depth == p.k)
            finish_rows(p, sums, kPanelWidth, first_row + row, smaller(kAmxSide, rows - row), column + done, width);
        }
      }
    }
  }
};

}  // namespace gradus::cpu::detail

#endif
