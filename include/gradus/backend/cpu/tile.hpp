#pragma once

// The innermost product, shared by GEMM and attention. A tile of c stays in registers; each step broadcasts
// kTileRows numbers of a and multiplies them with kTilePacks packs of b.

#include "gradus/backend/cpu/lanes.hpp"
#include "gradus/backend/cpu/prefetch.hpp"

namespace gradus::cpu::detail {

inline constexpr int kTileRows = 6;
#if defined(EIGEN_VECTORIZE_AVX512) || defined(__aarch64__)
inline constexpr int kTilePacks = 4;  // 24 of 32 registers hold sums
#else
inline constexpr int kTilePacks = 2;  // 12 of 16
#endif

/// A step multiplies plain numbers.
template <std::floating_point A>
struct PlainStep {
  using Word = A;
  using R = typename Lanes<A>::R;
  static constexpr Index kDepth = 1;
  static R multiply_add(R a, R b, R sum) { return Lanes<A>::multiply_add(a, b, sum); }
};

/// A step multiplies two bf16 of neighbouring depth, which share the 32 bits of a float.
struct PairStep {
  using Word = float;
  static constexpr Index kDepth = 2;
  template <Real R>
  static R multiply_add(R a, R b, R sum) {
    return dot_pairs(a.lanes, b.lanes, sum.lanes);
  }
  template <Real R>
  static R round_to_word(R first, R second) {
    return same_bits<R>((same_bits<Words>(first) + 0x8000U) >> 16 |
                        ((same_bits<Words>(second) + 0x8000U) & 0xFFFF0000U));
  }
};

/// In nvcc's device pass, which has no packs, every step is plain.
template <Floating T>
using StepFor = std::conditional_t<std::same_as<T, bf16> && kHasBf16Dot && Lanes<float>::kSize != 1, PairStep,
                                   PlainStep<Wide<T>>>;

/// c (+)= factor·a·b over `steps` steps. The rows of b and c are contiguous, and a may lie either way.
template <std::floating_point A>
struct Tile {
  Index steps;
  Matrix<const A> a;
  const A* b;
  Index b_stride;
  A* c;
  Index c_stride;
  bool accumulate;
  A factor = 1;
  const char* const* prefetches = nullptr;  // Cache lines to prefetch, one in each step
  Index prefetch_count = 0;                 // At most `steps`
  PrefetchQueue* upcoming = nullptr;        // Or lines to prefetch, a few before each tile of registers
};

/// sums += *a·right, for one row of a tile.
template <class Step, std::floating_point A, Real R, int kPacks>
void multiply_row(const A* a, const R (&right)[kPacks], R (&sums)[kPacks]) {
#if defined(__aarch64__) && !defined(__CUDA_ARCH__)
  // Compilers load all six numbers of a at once, which takes 34 of NEON's 32 registers and spills the sums.
  if constexpr (std::same_as<A, float> && Step::kDepth == 1 && kPacks == 4) {
    Packet left;
    asm volatile(
        "ldr %s4, %5\n fmla %0.4s, %6.4s, %4.s[0]\n fmla %1.4s, %7.4s, %4.s[0]\n"
        "fmla %2.4s, %8.4s, %4.s[0]\n fmla %3.4s, %9.4s, %4.s[0]"
        : "+w"(sums[0].lanes), "+w"(sums[1].lanes), "+w"(sums[2].lanes), "+w"(sums[3].lanes), "=&w"(left)
        : "m"(*a), "w"(right[0].lanes), "w"(right[1].lanes), "w"(right[2].lanes), "w"(right[3].lanes));
    return;
  }
#endif
  A word;  // Copied as bytes, because a pair of bf16 is not a float.
  std::memcpy(&word, a, sizeof word);
  const R left = word;
#pragma GCC unroll 4
  for (int pack = 0; pack < kPacks; ++pack) sums[pack] = Step::multiply_add(left, right[pack], sums[pack]);
}

template <class Step, int kRows, int kPacks, std::floating_point A>
[[gnu::noinline, gnu::flatten]] void multiply_registers(const Tile<A>& tile, Index first_row, Index first_column) {
  using L = Lanes<A>;
  using R = typename L::R;
  const Index a_row = tile.a.row_stride, a_step = tile.a.column_stride, b_step = tile.b_stride,
              c_row = tile.c_stride;
  const A* a = tile.a.data + first_row * a_row;
  const A* b = tile.b + first_column;
  A* const c = tile.c + first_row * c_row + first_column;

  if (tile.upcoming != nullptr) tile.upcoming->fetch();
  R sums[kRows][kPacks];
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int pack = 0; pack < kPacks; ++pack) sums[row][pack] = 0;
  }
  const auto multiply_step = [&] {
    R right[kPacks];
#pragma GCC unroll 4
    for (int pack = 0; pack < kPacks; ++pack) right[pack] = L::load(b + pack * L::kSize);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) multiply_row<Step>(a + row * a_row, right, sums[row]);
    a += a_step;
    b += b_step;
  };
  // Two loops, because a step of 12 multiply-adds has no time for a test.
  const Index prefetch_count = kPacks == kTilePacks ? tile.prefetch_count : 0;
  for (Index step = 0; step < prefetch_count; ++step) {
    __builtin_prefetch(tile.prefetches[step]);
    multiply_step();
  }
#pragma GCC unroll 2
  for (Index step = tile.steps - prefetch_count; step > 0; --step) multiply_step();
  const bool accumulate = tile.accumulate;
  const R factor = tile.factor;
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int pack = 0; pack < kPacks; ++pack) {
      A* const target = c + row * c_row + pack * L::kSize;
      L::store(target,
               accumulate ? L::multiply_add(sums[row][pack], factor, L::load(target)) : sums[row][pack] * factor);
    }
  }
}

template <class Step, int kPacks, std::floating_point A>
void multiply_strip(const Tile<A>& tile, Index rows, Index column) {
  Index row = 0;
  // Two tiles of four rows keep the multipliers busier than six and two.
  for (; rows - row >= 6 && rows - row != 8; row += 6) multiply_registers<Step, 6, kPacks>(tile, row, column);
  for (; rows - row >= 4; row += 4) multiply_registers<Step, 4, kPacks>(tile, row, column);
  for (; rows - row >= 2; row += 2) multiply_registers<Step, 2, kPacks>(tile, row, column);
  if (row < rows) multiply_registers<Step, 1, kPacks>(tile, row, column);
}

/// The columns are rounded up to whole packs, for which b and c must have room. Every element is summed in the same
/// order whichever register tile it falls in.
template <class Step, std::floating_point A>
void multiply_tile(const Tile<A>& tile, Index rows, Index columns) {
  constexpr Index kPack = Lanes<A>::kSize;
  Index column = 0;
  for (; columns - column > (kTilePacks - 1) * kPack; column += kTilePacks * kPack) {
    multiply_strip<Step, kTilePacks>(tile, rows, column);
  }
  for (; columns - column > kPack; column += 2 * kPack) multiply_strip<Step, 2>(tile, rows, column);
  if (column < columns) multiply_strip<Step, 1>(tile, rows, column);
}

}  // namespace gradus::cpu::detail
