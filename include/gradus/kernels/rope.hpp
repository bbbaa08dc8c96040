#pragma once

// The kernel of rotary position embedding (RoPE).

#include "gradus/kernels/team.hpp"

namespace gradus::detail {

/// Rotates each pair (x[i], x[i + half]) of a head by its position's angle. The gradient rotates it back.
template <Floating T>
struct Rotate {
  const T* x;            // [batch · time, heads, 2 · half]
  T* y;                  // It may be x.
  const Wide<T>* table;  // [time, 2, half]: cosines, then sines
  Index time, heads, rotated_heads, half;
  Wide<T> direction;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const auto* cosines = table + row % time * 2 * half;
    const T* in = x + row * heads * 2 * half;
    T* out = y + row * heads * 2 * half;
    for (Index head = 0; head < rotated_heads; ++head, in += 2 * half, out += 2 * half) {
      team.each(half, [&](auto at) {
        const auto a = at.load(in), b = at.load(in + half);
        const auto cosine = at.load(cosines), sine = at.load(cosines + half) * direction;
        at.store(out, a * cosine - b * sine);
        at.store(out + half, b * cosine + a * sine);
      });
    }
    if (x != y) team.each((heads - rotated_heads) * 2 * half, [&](auto at) { at.store(out, at.load(in)); });
  }
};

}  // namespace gradus::detail
