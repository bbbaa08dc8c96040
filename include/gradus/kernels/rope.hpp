#pragma once

// The kernel of rotary position embedding (RoPE).

#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// Rotates each pair (x[i], x[i + half]) of a head by its position's angle. The gradient rotates it back.
template <Floating T>
struct Rotate {
  using Stored = T;
  const T* x;            // [batch · time, heads, 2 · half]
  T* y;                  // It may be x.
  const Wide<T>* table;  // [time, 2, half]: cosines, then sines
  Index time, heads, rotated_heads, half;
  Wide<T> direction;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const auto* cosines = table + row % time * 2 * half;
    const T* in = x + row * heads * 2 * half;
    T* out = y + row * heads * 2 * half;
    each_in_segments(team, rotated_heads, half, [&](Index head, auto at) {
      const Index first = head * 2 * half, second = first + half;
      const auto a = at.load(in + first), b = at.load(in + second);
      const auto cosine = at.load(cosines), sine = at.load(cosines + half) * direction;
      at.store(out + first, a * cosine - b * sine);
      at.store(out + second, b * cosine + a * sine);
    });
    const Index rest = rotated_heads * 2 * half;
    if (x != y) team.each(heads * 2 * half - rest, [&](auto at) { at.store(out + rest, at.load(in + rest)); });
  }
};

}  // namespace gradus::detail
