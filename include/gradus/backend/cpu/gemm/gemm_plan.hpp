#pragma once

// How a matrix product is split among threads. Other ops give each thread a contiguous range of tokens, and cores
// often share no cache, so GEMM keeps those ranges, whether the tokens are its rows or its depth.

#include <array>
#include <span>

#include "gradus/backend/cpu/gemm/gemm.hpp"
#include "gradus/core/storage.hpp"

namespace gradus::cpu::detail {

struct Blocks {
  Index rows, columns;
};

/// The block size with the shortest estimated time: small blocks feed more threads, but copy more often.
template <class Way>
Blocks choose_blocks(Index m, Index n, Index k, Index batch, Index workers, bool copies_a) {
  // In multiply-adds: what it costs to pack a number, and to fetch one from another core.
  constexpr Index kPack = Way::kPackCost, kFetch = 10 * kPack / 3;
  Blocks best{};
  Index best_cost = 0;
  for (Index across = ceil_div(n, kBlockColumns), tried = 0; tried < 2 * workers; ++across, ++tried) {
    const Index columns = round_up(ceil_div(n, across), kPanelWidth);
    const Index column_blocks = ceil_div(n, columns) * batch;
    for (const Index down : {Index{1}, ceil_div(workers, column_blocks), workers}) {
      const Index rows = round_up(ceil_div(m, down * ceil_div(m, down * kBlockRows)), Way::kRows);
      const Index rounds = ceil_div(ceil_div(m, rows) * column_blocks, workers);
      Index cost = rounds * (rows * columns + kPack * columns + (copies_a ? kPack : kPack / 4) * rows);
      if (!copies_a && ceil_div(m, rows) * batch < workers) cost += kFetch * (m + m * n / larger(k, 1)) / workers;
      if (best_cost == 0 || cost < best_cost) {
        best = {rows, columns};
        best_cost = cost;
      }
    }
  }
  return best;
}

/// Products that differ at most in their operands and their depth.
template <class Way, Floating In, Floating Out>
void multiply_all(std::span<const Gemm<In, Out>> products) {
  constexpr double kWorkPerThread = 1 << 17;
  const Gemm<In, Out>& p = products.front();
  const Index batch = p.batch * std::ssize(products);
  const double work = static_cast<double>(batch * p.m * p.n) * static_cast<double>(p.k + 16);
  const auto workers = static_cast<Index>(std::clamp<double>(work / kWorkPerThread, 1, threads()));
  const Blocks blocks = choose_blocks<Way>(p.m, p.n, p.k, batch, workers, p.a.column_stride != 1);
  const Index across = ceil_div(p.n, blocks.columns), down = ceil_div(p.m, blocks.rows);
  parallel_for(batch * down * across, [&](Index task) {
    const Index row = task / across % down * blocks.rows, column = task % across * blocks.columns;
    const Index matrix = task / across / down;
    Way::multiply(batch_element(products[static_cast<std::size_t>(matrix / p.batch)], matrix % p.batch), row,
                  smaller(blocks.rows, p.m - row), column, smaller(blocks.columns, p.n - column));
  });
}

/// A weight's gradient sums over many tokens. The depth is always split in two, whatever the thread count.
template <class Way, Floating In>
void multiply_split_k(const Gemm<In, float>& p) {
  const Storage storage(allocator(), p.m * p.n * Index{sizeof(float)});
  const Matrix<float> rest{static_cast<float*>(storage.data()), p.n};
  std::array halves{p, p};
  halves[0].k = round_up(p.k / 2, 16);
  const Index middle = halves[0].k;
  halves[1] = {p.m, p.n, p.k - middle, p.a.from(0, middle), p.b.from(middle, 0), rest, 1, p.alpha};
  multiply_all<Way, In, float>(halves);
  const Gemm<In, float> sum{.m = p.m, .n = p.n, .k = 0, .a = {}, .b = {}, .c = p.c, .addend = p.c.data};
  parallel_ranges(p.m, p.n, [&](Index first, Index last) {
    finish_rows(sum, rest.at(first, 0), p.n, first, last - first, 0, p.n);
  });
}

template <class Way, Floating In, Floating Out>
void packed_gemm(const Gemm<In, Out>& p) {
  if constexpr (std::same_as<Out, float>) {
    const bool is_deep = p.k >= 512 && p.k * (p.m + p.n) > 3 * p.m * p.n;
    if (is_deep && p.batch == 1 && p.a.column_stride != 1) return multiply_split_k<Way>(p);
  }
  multiply_all<Way, In, Out>({&p, 1});
}

}  // namespace gradus::cpu::detail
