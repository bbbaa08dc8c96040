#pragma once

// The arithmetic of shapes and strides behind views and broadcasting.

#include <optional>
#include <span>

#include "gradus/core/shape.hpp"

namespace gradus::detail {

/// An axis as a number in [0, rank + extra), or an error naming `op`.
inline int checked_axis(const char* op, Index axis, const Shape& shape, int extra = 0) {
  const int count = shape.rank() + extra;
  require(axis >= -count && axis < count, op, "the axis must exist; got axis {} of {}", axis, shape);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

/// The element count of a shape that a user gave. The limit keeps every byte count within an Index.
[[gnu::noinline]] inline Index checked_numel(const char* op, const Shape& shape) {
  Index nonzero_product = 1;
  for (const Index size : shape) {
    require(size >= 0, op, "sizes must not be negative; got {}", shape);
    const bool overflows = __builtin_mul_overflow(nonzero_product, larger(size, 1), &nonzero_product);
    require(!overflows && nonzero_product <= Index{1} << 56, op, "a tensor holds at most 2^56 elements; got {}",
            shape);
  }
  return shape.numel();
}

[[gnu::noinline]] inline Strides row_major_strides(const Shape& shape) {
  Strides strides = shape;
  Index stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= larger(shape[axis], 1);
  }
  return strides;
}

[[gnu::noinline]] inline bool is_row_major(const Shape& shape, const Strides& strides) {
  Index expected = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return shape.numel() == 0;
    expected *= shape[axis];
  }
  return true;
}

/// NumPy's rule: align the last axes, and broadcast sizes of 1.
[[gnu::noinline]] inline Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
  Shape shape = a.rank() >= b.rank() ? a : b;
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    require(a[-back] == b[-back] || a[-back] == 1 || b[-back] == 1, op,
            "sizes must match or be 1, counting from the last axis; got {} and {}", a, b);
    shape[-back] = a[-back] == 1 ? b[-back] : a[-back];
  }
  return shape;
}

inline void require_broadcasts_to(const char* op, const Shape& from, const Shape& to) {
  require(broadcast_shapes(op, from, to) == to, op, "{} does not broadcast to {}", from, to);
}

/// The strides that read `shape` as if it had `rank` axes: a broadcast axis has stride 0.
[[gnu::noinline]] inline Strides broadcast_strides(const Shape& shape, const Strides& strides, int rank) {
  Strides result = Strides::filled(rank, 0);
  for (int back = 1; back <= shape.rank(); ++back) result[-back] = shape[-back] == 1 ? 0 : strides[-back];
  return result;
}

/// `requested` with its -1, if any, replaced so that it holds as many elements as `from`.
[[gnu::noinline]] inline Shape resolve_reshape(const Shape& from, const Shape& requested) {
  Shape shape = requested;
  const auto* unknown = std::find(requested.begin(), requested.end(), -1);
  if (unknown != requested.end()) {
    const Index known = checked_numel("reshape", requested.with(unknown - requested.begin(), 1));
    require(known > 0, "reshape", "-1 is ambiguous beside a size of 0; got {}", requested);
    shape[unknown - requested.begin()] = from.numel() / known;
  }
  require(checked_numel("reshape", shape) == from.numel(), "reshape", "the element count must stay; got {} to {}",
          from, requested);
  return shape;
}

/// Drops axes of size 1, and merges adjacent axes that are contiguous in every operand. At least one axis remains.
inline void coalesce(Shape& shape, std::span<Strides* const> operands) {
  int rank = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool merges = rank > 0 && std::all_of(operands.begin(), operands.end(), [&](const Strides* strides) {
                          return (*strides)[rank - 1] == (*strides)[axis] * shape[axis];
                        });
    if (!merges) ++rank;
    shape[rank - 1] = merges ? shape[rank - 1] * shape[axis] : shape[axis];
    for (Strides* strides : operands) (*strides)[rank - 1] = (*strides)[axis];
  }
  const auto truncate = [rank](Shape& list) {
    Shape kept = rank == 0 ? Shape{1} : Shape{};
    for (int axis = 0; axis < rank; ++axis) kept.push_back(list[axis]);
    list = kept;
  };
  truncate(shape);
  for (Strides* strides : operands) truncate(*strides);
}

/// Strides that view the same elements with shape `to`, or nullopt if the reshape needs a copy.
[[gnu::noinline]] inline std::optional<Strides> reshaped_strides(Shape from, Strides strides, const Shape& to) {
  if (is_row_major(from, strides)) return row_major_strides(to);
  coalesce(from, std::array{&strides});
  Strides result = to;
  int run = from.rank() - 1;  // Each evenly strided run of the source must split into whole axes.
  Index covered = 1;
  for (int axis = to.rank() - 1; axis >= 0; --axis) {
    if (covered == from[run] && run > 0) {
      --run;
      covered = 1;
    }
    result[axis] = strides[run] * covered;
    covered *= to[axis];
    if (from[run] % covered != 0) return std::nullopt;
  }
  return result;
}

/// A row-major tensor seen as [outer, size, inner]: outer·inner lines of `size` elements along one axis.
struct Lines {
  Index outer, size, inner;

  static Lines along(const Shape& shape, int axis) {
    return {shape.product(0, axis), shape[axis], shape.product(axis + 1, shape.rank())};
  }
  GRADUS_HOST_DEVICE Index count() const { return outer * inner; }

  /// Where a line starts in a tensor that is `length` long on the axis. Its elements lie `inner` apart.
  GRADUS_HOST_DEVICE Index start(Index line, Index length) const {
    return line / inner * length * inner + line % inner;
  }
};

}  // namespace gradus::detail
