#pragma once

// Packs GEMM's operands into the layout that the tile kernel reads.

#include <algorithm>

#include "gradus/backend/cpu/copy.hpp"
#include "gradus/backend/cpu/tile.hpp"

namespace gradus::cpu::detail {

inline constexpr Index kPanelWidth = Index{kTilePacks} * Lanes<float>::kSize;

/// One pack of words from `step` of a [depth, width] source with contiguous rows. Depth past the end is zero.
template <class Step, Floating In, class Cursor>
auto load_step(Cursor at, const In* source, Index stride, Index step, Index depth) {
  const auto first = at.load(source + step * Step::kDepth * stride);
  if constexpr (Step::kDepth == 1) {
    return first;
  } else {
    using R = Lanes<float>::R;
    const R second = 2 * step + 1 < depth ? at.load(source + (2 * step + 1) * stride) : R(0);
    return same_bits<R>((same_bits<Words>(first) >> 16) | same_bits<Words>(second));
  }
}

/// Two bf16 of contiguous depth already are a word.
template <class Step, Floating In>
auto* as_words(const In* source) {
  if constexpr (Step::kDepth == 1) {
    return source;
  } else {
    return reinterpret_cast<const float*>(source);
  }
}

/// Whether a source with contiguous depth can be read as whole, aligned words.
template <class Step, Floating In>
bool splits_into_words(const In* source, Index stride, Index depth) {
  return Step::kDepth == 1 ||
         (stride % 2 == 0 && depth % 2 == 0 && reinterpret_cast<std::uintptr_t>(source) % 4 == 0);
}

/// The pair at `step` of a line with contiguous depth, for sources that do not split into words.
template <Floating In>
float odd_pair(const In* line, Index step, Index depth) {
  const std::uint32_t second = 2 * step + 1 < depth ? bf16(line[2 * step + 1]).bits : 0;
  return same_bits<float>(bf16(line[2 * step]).bits | second << 16);
}

/// Packs a [depth, width] source as panels of [panel_steps, kPanelWidth] words, padded with zeros.
template <class Step, Floating In>
[[gnu::flatten]] void pack_panels(Matrix<const In> source, Index depth, Index width, float* panels,
                                  Index panel_steps) {
  using L = Lanes<float>;
  const Index steps = ceil_div(depth, Step::kDepth);
  for (Index first = 0; steps < panel_steps && first < width; first += kPanelWidth)
    std::fill_n(panels + first * panel_steps + steps * kPanelWidth, (panel_steps - steps) * kPanelWidth, 0.0F);
  if (source.column_stride == 1) {
    for (Index step = 0; step < steps; ++step) {
      VectorTeam<float>{}.each(width, [&](auto at) {
        const auto lane = static_cast<Index>(static_cast<std::size_t>(at.first) % kPanelWidth);
        L::store(panels + (at.first - lane) * panel_steps + step * kPanelWidth + lane,
                 load_step<Step>(at, source.data, source.row_stride, step, depth));
      });
    }
    return;
  }
  for (Index first = 0; first < width; first += kPanelWidth) {
    float* const panel = panels + first * panel_steps;
    const Index lines = smaller(kPanelWidth, width - first);
    if (lines % L::kSize != 0) std::fill_n(panel, steps * kPanelWidth, 0.0F);
    if (splits_into_words<Step>(source.data, source.column_stride, depth)) {
      transpose_block(as_words<Step>(source.at(0, first)), source.column_stride / Step::kDepth, panel, kPanelWidth,
                      lines, steps);
      continue;
    }
    for (Index line = 0; line < lines; ++line) {
      for (Index step = 0; step < steps; ++step) {
        panel[step * kPanelWidth + line] = odd_pair(source.at(0, first + line), step, depth);
      }
    }
  }
}

/// The [rows, depth] source as words: itself if the kernel can read it in place, otherwise a copy in `buffer`.
/// The source has contiguous rows.
template <class Step, Floating In>
Matrix<const float> rows_as_words(Matrix<const In> source, Index rows, Index depth, float* buffer) {
  const Index steps = ceil_div(depth, Step::kDepth);
  if constexpr (std::same_as<In, float> || Step::kDepth == 2) {
    if (splits_into_words<Step>(source.data, source.row_stride, depth)) {
      return {as_words<Step>(source.data), source.row_stride / Step::kDepth};
    }
    for (Index row = 0; row < rows; ++row) {
      for (Index step = 0; step < steps; ++step)
        buffer[row * steps + step] = odd_pair(source.at(row, 0), step, depth);
    }
  } else {
    copy_block(source.data, source.row_stride, buffer, steps, rows, depth);
  }
  return {buffer, steps};
}

/// Copies a [rows, depth] source with contiguous columns into [steps, stride] words. Left in place, its lines would
/// often lie a power of two apart and evict each other from the cache.
template <class Step, Floating In>
[[gnu::flatten]] Matrix<const float> columns_as_words(Matrix<const In> source, Index rows, Index depth,
                                                      float* buffer, Index stride) {
  for (Index step = 0; step < ceil_div(depth, Step::kDepth); ++step) {
    VectorTeam<float>{}.each(rows, [&](auto at) {
      Lanes<float>::store(buffer + step * stride + at.first,
                          load_step<Step>(at, source.data, source.column_stride, step, depth));
    });
  }
  return {buffer, 1, stride};
}

/// One tile's rows of those words, with no gaps, so that they stay in the L1 cache while narrow panels pass through
/// it. It reads and writes two words too many.
inline Matrix<const float> compacted(Matrix<const float> words, Index steps, float* buffer) {
  for (Index step = 0; step < steps; ++step)
    std::memcpy(buffer + step * kTileRows, words.at(0, step), 8 * sizeof(float));
  return {buffer, 1, kTileRows};
}

}  // namespace gradus::cpu::detail
