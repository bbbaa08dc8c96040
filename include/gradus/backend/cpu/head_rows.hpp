#pragma once

// Packed copies of one attention head's rows, for the tile kernel.

#include "gradus/backend/cpu/gemm/gemm_pack.hpp"
#include "gradus/backend/cpu/memory.hpp"

namespace gradus::cpu::detail {

/// Some rows of one head, as contiguous words that are padded with zeros to whole packs. Where a word is a pair of
/// bf16, its two numbers must be neighbours in the sum, so there is one layout for each direction.
template <Floating T>
class HeadRows {
 public:
  using A = Wide<T>;
  using L = Lanes<A>;
  static constexpr Index kDepth = StepFor<T>::kDepth;
  enum Layouts { kAlong = 1, kAcross = 2, kBoth = 3 };

  static Index stride_for(Index dim) { return round_up(dim, L::kSize); }
  static Index bytes_for(Index rows, Index dim) { return Scratch::bytes_for<A>((rows + 1) * stride_for(dim)); }

  HeadRows(Scratch& scratch, Index rows, Index dim, Layouts layouts)
      : dim_(dim),
        stride_(stride_for(dim)),
        layouts_(layouts),
        along_(scratch.take<A>((rows + 1) * stride_)),
        across_(kDepth == 1 ? along_ : along_ + rows * stride_ / 2) {}

  Index dim() const { return dim_; }

  /// For sums along a row.
  Matrix<const A> along(Index row) const { return {along_ + row * stride_ / kDepth, stride_ / kDepth}; }
  /// For sums across the rows, from an even one.
  Matrix<const A> across(Index row) const { return {across_ + row / kDepth * stride_, stride_}; }

  /// Fills the rows [first, first + count), where `first` is even and `source` is row 0.
  [[gnu::noinline, gnu::flatten]] void gather(const T* source, Index source_stride, Index first,
                                              Index count) const {
    using Stored = std::conditional_t<kDepth == 1, A, T>;
    const VectorTeam<A> team;
    constexpr Index kAhead = 16;
    prefetch_rows(source + first * source_stride, source_stride, smaller(kAhead, count), dim_);
    for (Index row = first; row < first + count; ++row) {
      if (row + kAhead < first + count) prefetch_rows(source + (row + kAhead) * source_stride, 0, 1, dim_);
      const T* const source_row = source + row * source_stride;
      auto* const line = reinterpret_cast<Stored*>(along_) + row * stride_;
      A* const pairs = across_ + row / 2 * stride_;
      if (kDepth == 1 || (layouts_ & kAlong) != 0)
        team.each(dim_, [=](auto at) { L::store(line + at.first, at.load(source_row)); });
      if (kDepth == 1 || (layouts_ & kAcross) == 0 || row % 2 != 0) continue;
      team.each(dim_, [=](auto at) {
        L::store(pairs + at.first, load_step<StepFor<T>>(at, source_row, source_stride, 0, first + count - row));
      });
    }
  }

 private:
  Index dim_, stride_;
  Layouts layouts_;
  A *along_, *across_;
};

}  // namespace gradus::cpu::detail
