#pragma once

// Shape, Strides and Axes: short lists of integers, one for each axis.

#include <algorithm>
#include <array>
#include <concepts>
#include <initializer_list>
#include <string>

#include "gradus/core/config.hpp"
#include "gradus/core/error.hpp"

namespace gradus {

inline constexpr int kMaxRank = 8;

/// One number for each axis, held without allocation. A negative axis counts from the end.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Index> sizes) {
    for (const Index size : sizes) push_back(size);
  }

  static Shape filled(int rank, Index value) {
    Shape shape;
    for (int axis = 0; axis < rank; ++axis) shape.push_back(value);
    return shape;
  }

  int rank() const { return rank_; }
  Index operator[](Index axis) const { return sizes_[position(axis)]; }
  Index& operator[](Index axis) { return sizes_[position(axis)]; }
  const Index* begin() const { return sizes_.data(); }
  const Index* end() const { return sizes_.data() + rank_; }
  bool operator==(const Shape& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

  /// The product of the sizes of axes [first, last).
  Index product(int first, int last) const {
    Index count = 1;
    for (int axis = first; axis < last; ++axis) count *= (*this)[axis];
    return count;
  }
  Index numel() const { return product(0, rank_); }

  void push_back(Index size) {
    require(rank_ < kMaxRank, "shape", "a tensor has at most {} axes", kMaxRank);
    sizes_[static_cast<std::size_t>(rank_++)] = size;
  }

  /// A copy with `size` in place of that axis.
  Shape with(Index axis, Index size) const {
    Shape shape = *this;
    shape[axis] = size;
    return shape;
  }

  Shape without(Index axis) const {
    Shape shape;
    for (int kept = 0; kept < rank_; ++kept) {
      if (position(kept) != position(axis)) shape.push_back((*this)[kept]);
    }
    return shape;
  }

  /// A copy with a new axis before `axis`, which may equal the rank.
  Shape inserted(int axis, Index size) const {
    Shape shape;
    for (int old = 0; old <= rank_; ++old) {
      if (old == axis) shape.push_back(size);
      if (old < rank_) shape.push_back((*this)[old]);
    }
    return shape;
  }

  [[gnu::cold]] std::string to_string() const {
    std::string text = "[";
    for (const Index size : *this) text += (text.size() > 1 ? ", " : "") + std::to_string(size);
    return text + "]";
  }

 private:
  std::size_t position(Index axis) const { return static_cast<std::size_t>(axis < 0 ? axis + rank_ : axis); }

  std::array<Index, kMaxRank> sizes_{};
  int rank_ = 0;
};

/// The distance in elements between neighbours along each axis.
using Strides = Shape;

namespace detail {
/// C++ would silently convert these to an axis or a count.
template <class Number>
concept NotWhole = std::floating_point<Number> || std::same_as<Number, bool>;
}  // namespace detail

/// A list of axes; one number converts to it.
struct Axes : Shape {
  using Shape::Shape;
  Axes(Index axis) : Shape{axis} {}
  template <detail::NotWhole Number>
  Axes(Number /*axis*/) {
    static_assert(!detail::NotWhole<Number>,
                  "this argument is the axes, as in sum(x, 1, true) or var(x, {}, {.correction = 0}); to compare "
                  "with a number, write maximum or minimum");
  }
};

}  // namespace gradus

template <>
struct fmt::formatter<gradus::Shape> : fmt::formatter<fmt::string_view> {
  template <class Context>
  auto format(const gradus::Shape& shape, Context& context) const {
    return fmt::formatter<fmt::string_view>::format(shape.to_string(), context);
  }
};

template <>
struct fmt::formatter<gradus::Axes> : fmt::formatter<gradus::Shape> {};
