#pragma once

// Ranks whole lines on the host, for `sort` and for a `topk` that keeps much of a line. The order is TopK's.

#include <bit>
#include <vector>

#include "gradus/kernels/select.hpp"

namespace gradus::detail {

struct SortItem {
  std::uint64_t key;
  Index position;
};

/// A stable sort by key, a byte at a time from the lowest.
[[gnu::noinline]] inline void radix_sort(std::vector<SortItem>& items) {
  std::uint64_t varying_bits = 0;
  for (const SortItem& item : items) varying_bits |= item.key ^ items[0].key;
  std::vector<SortItem> sorted(items.size());
  for (int shift = 0; shift < 64; shift += 8) {
    if ((varying_bits >> shift & 255) == 0) continue;
    std::size_t starts[257] = {};
    for (const SortItem& item : items) ++starts[(item.key >> shift & 255) + 1];
    for (int digit = 1; digit < 256; ++digit) starts[digit] += starts[digit - 1];
    for (const SortItem& item : items) sorted[starts[item.key >> shift & 255]++] = item;
    items.swap(sorted);
  }
}

/// An integer in the order of the numbers, with NaN as the largest and with one zero.
template <Scalar A>
std::uint64_t sort_key(A value) {
  if constexpr (std::floating_point<A>) {
    using Bits = decltype(magnitude_bits(value));
    constexpr Bits kSign = Bits{1} << (8 * sizeof(A) - 1);
    const auto bits = std::bit_cast<Bits>(value);
    if (is_nan(value)) return ~Bits{0};
    return value == 0 ? kSign : bits ^ (bits >= kSign ? ~Bits{0} : kSign);
  } else {
    return static_cast<std::uint64_t>(value) ^ std::uint64_t{1} << 63;
  }
}

template <Element T>
struct TopKBySorting : TopK<T> {
  static bool is_faster(Index size, Index k) { return k >= 32 && k * 16 >= size; }

  void operator()(Index line) const {
    const Lines& all = this->lines;
    const T* const values = this->x + all.start(line, all.size);
    std::vector<SortItem> items(static_cast<std::size_t>(all.size));
    for (Index i = 0; i < all.size; ++i) {
      const std::uint64_t key = sort_key(static_cast<Wide<T>>(values[i * all.inner]));
      items[i] = {this->largest ? ~key : key, i};
    }
    radix_sort(items);
    Index* const best = this->indices + all.start(line, this->k);
    for (Index i = 0; i < this->k; ++i) best[i * all.inner] = items[i].position;
  }
};

}  // namespace gradus::detail
