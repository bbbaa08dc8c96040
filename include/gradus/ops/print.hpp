#pragma once

// Formats a tensor as text, for fmt and for streams.

#include <iosfwd>
#include <string>

#include "gradus/autograd/autograd.hpp"

namespace gradus {
namespace detail {

/// Lays out a tensor as nested, aligned rows. In a large tensor, only both ends of a long axis are shown.
class TensorPrinter {
 public:
  explicit TensorPrinter(const Shape& shape) : shape_(shape), summarizes_(shape.numel() > 1000) {}

  /// The positions that will be shown, in order.
  [[gnu::cold]] std::vector<Shape> positions() const {
    std::vector<Shape> all{Shape{}};
    for (const Index size : shape_) {
      std::vector<Shape> longer;
      for (const Shape& prefix : all) {
        for (Index i = 0; i < size; i = next(i, size)) longer.push_back(prefix.inserted(prefix.rank(), i));
      }
      all = std::move(longer);
    }
    return all;
  }

  [[gnu::cold]] std::string layout(const std::vector<std::string>& cells) const {
    if (cells.empty()) return "[]";
    std::size_t width = 0;
    for (const std::string& cell : cells) width = std::max(width, cell.size());
    const std::string* cell = cells.data();
    return nest(0, cell, width);
  }

  [[gnu::cold]] static std::vector<std::string> format_reals(const std::vector<double>& values) {
    double largest = 0;
    for (const double value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    const bool scientific = largest >= 1e6 || (largest > 0 && largest < 1e-2);
    std::vector<std::string> cells;
    cells.reserve(values.size());
    for (const double value : values)
      cells.push_back(scientific ? fmt::format("{:.4e}", value) : fmt::format("{:.4f}", value));
    return cells;
  }

 private:
  static constexpr Index kEdgeItems = 3;

  Index next(Index i, Index size) const {
    return summarizes_ && i == kEdgeItems - 1 ? larger(size - kEdgeItems, i + 1) : i + 1;
  }

  // NOLINTNEXTLINE(misc-no-recursion): rank ≤ 8
  [[gnu::cold]] std::string nest(int axis, const std::string*& cell, std::size_t width) const {
    if (axis == shape_.rank()) {
      const std::string& text = *cell++;
      return std::string(width - text.size(), ' ') + text;
    }
    std::string separator = ", ";
    if (axis + 1 < shape_.rank()) {
      separator = "," + std::string(static_cast<std::size_t>(shape_.rank() - axis - 1), '\n');
      separator.append(sizeof "tensor(" + static_cast<std::size_t>(axis), ' ');
    }
    std::string text = "[";
    for (Index i = 0; i < shape_[axis]; i = next(i, shape_[axis])) {
      if (i > 0) text += separator;
      text += nest(axis + 1, cell, width);
      if (next(i, shape_[axis]) > i + 1) text.append(separator).append("...");
    }
    return text + "]";
  }

  Shape shape_;
  bool summarizes_;
};

}  // namespace detail

/// `tensor([[1.0000, 2.0000]], shape=[1, 2], dtype=f32)`. fmt and streams print the same.
template <Element T, Device D>
[[gnu::cold]] std::string to_string(const Tensor<T, D>& x) {
  if (!x.defined()) return "tensor(undefined)";
  const detail::TensorPrinter printer(x.shape());
  std::vector<std::string> cells;
  std::vector<double> reals;
  for (const Shape& position : printer.positions()) {
    if constexpr (Floating<T>) {
      reals.push_back(static_cast<Wide<T>>(x.at(position)));
    } else {
      cells.push_back(fmt::format("{}", x.at(position)));
    }
  }
  if constexpr (Floating<T>) cells = detail::TensorPrinter::format_reals(reals);

  std::string text = fmt::format("tensor({}, shape={}, dtype={}", printer.layout(cells), x.shape(), type_name<T>());
  if (!D::kIsHost) text.append(", device=").append(D::kName);
  if (x.needs_grad())
    text += x.is_leaf() ? ", requires_grad" : fmt::format(", op={}", detail::Internals::node(x)->op);
  return text + ")";
}

template <class Traits, Element T, Device D>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& stream, const Tensor<T, D>& x) {
  return stream << to_string(x);
}

}  // namespace gradus

template <gradus::Element T, gradus::Device D>
struct fmt::formatter<gradus::Tensor<T, D>> : fmt::formatter<fmt::string_view> {
  template <class Context>
  auto format(const gradus::Tensor<T, D>& x, Context& context) const {
    return fmt::formatter<fmt::string_view>::format(gradus::to_string(x), context);
  }
};
