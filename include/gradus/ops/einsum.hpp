#pragma once

// einsum, as batched matrix products from left to right; outer and diagonal.

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "gradus/ops/matmul.hpp"
#include "gradus/ops/reduce.hpp"

namespace gradus {

/// The elements whose position on axis 2 is that on axis 1 plus `offset`, as a view. They form a new last axis.
template <Element T, Device D>
Tensor<T, D> diagonal(const Tensor<T, D>& x, Index offset = 0, Index axis1 = 0, Index axis2 = 1);

namespace detail {

/// Zeros of `shape`, with y on the diagonal.
template <Floating T, Device D>
Tensor<T, D> diagonal_backward(const Tensor<T, D>& y, const Shape& shape, Index offset, Index axis1, Index axis2) {
  auto x = zeros<T, D>(shape);
  map_into(diagonal(x, offset, axis1, axis2), Identity{}, y);
  return record("diagonal", std::move(x), inputs(y),
                differentiable([=](const auto& dx, auto dy) { dy += diagonal(dx, offset, axis1, axis2); }));
}

}  // namespace detail

template <Element T, Device D>
Tensor<T, D> diagonal(const Tensor<T, D>& x, Index offset, Index axis1, Index axis2) {
  using namespace detail;
  const int rows = checked_axis("diagonal", axis1, x.shape()), columns = checked_axis("diagonal", axis2, x.shape());
  require(rows != columns, "diagonal", "the two axes must differ; got {} and {} of {}", axis1, axis2, x.shape());
  const Index above = std::clamp(offset, -x.size(rows), x.size(columns)), row = larger(-above, 0),
              column = larger(above, 0);
  const Index length = smaller(x.size(rows) - row, x.size(columns) - column);
  const auto replaced = [&](const Shape& list, Index last) {
    return list.without(larger(rows, columns)).without(smaller(rows, columns)).inserted(x.rank() - 2, last);
  };
  const Strides& strides = x.strides();
  auto y = Internals::view(x, replaced(x.shape(), length), replaced(strides, strides[rows] + strides[columns]),
                           length > 0 ? row * strides[rows] + column * strides[columns] : 0);
  return record("diagonal", std::move(y), inputs(x), differentiable([=](const auto& dy, auto dx) {
                  dx += diagonal_backward(dy, dx.shape(), offset, axis1, axis2);
                }));
}

/// [m] and [n] give [m, n].
template <Numeric T, Device D>
Tensor<T, D> outer(const Tensor<T, D>& a, const Tensor<T, D>& b) {
  require(a.rank() == 1 && b.rank() == 1, "outer", "both must have one axis; got {} and {}", a.shape(), b.shape());
  return a.unsqueeze(1) * b;
}

namespace detail {

inline bool has_label(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// An equation with one label for each axis. The axes under "..." are the digits up to 7, so that they align at the
/// end.
struct Einsum {
  std::vector<std::string> operands;
  std::string result;

  Einsum(std::string_view equation, const std::vector<Shape>& shapes) : text_(equation) {
    std::erase(text_, ' ');
    const std::size_t arrow = text_.find("->");
    const std::string left = text_.substr(0, arrow);
    require(std::ranges::count(left, ',') + 1 == std::ssize(shapes), "einsum",
            "'{}' has {} operands; got {} tensors", text_, std::ranges::count(left, ',') + 1, shapes.size());
    std::string all;
    for (std::size_t start = 0; const Shape& shape : shapes) {
      const std::string term = left.substr(start, left.find(',', start) - start);
      start += term.size() + 1;
      const Index unnamed = has_label(term, '.') ? larger(shape.rank() + 3 - std::ssize(term), 0) : 0;
      all += operands.emplace_back(expanded(term, unnamed));
      require(std::ssize(operands.back()) == shape.rank(), "einsum",
              "'{}' must have a letter for each axis; got {}", term, shape);
    }
    const auto unnamed = std::ranges::count_if(kDigits, [&](char digit) { return has_label(all, digit); });
    result = expanded(arrow == std::string::npos ? "..." : text_.substr(arrow + 2), unnamed);
    for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
      if (std::ranges::count(all, letter) == 1) result += letter;
    }
    for (const char label : result) {
      require(has_label(all, label) && std::ranges::count(result, label) == 1, "einsum",
              "a letter of the result must appear once there, and in an operand; got '{}' in '{}'", label, text_);
    }
    require(result.size() <= kMaxRank, "einsum", "a tensor has at most {} axes; got '{}'", kMaxRank, text_);
  }

 private:
  static constexpr std::string_view kDigits = "01234567";

  std::string expanded(std::string term, Index unnamed) const {
    const std::size_t dots = term.find("...");
    if (dots != std::string::npos) term.erase(dots, 3);
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    require(std::ranges::all_of(term, is_letter), "einsum", "a term holds letters and at most one '...'; got '{}'",
            text_);
    return dots == std::string::npos
               ? term
               : term.insert(dots, kDigits.substr(kDigits.size() - static_cast<std::size_t>(unnamed)));
  }

  std::string text_;
};

/// A tensor with a label for each axis.
template <Floating T, Device D>
struct Labelled {
  Tensor<T, D> x;
  std::string labels;

  Index axis(char label) const { return static_cast<Index>(labels.find(label)); }
  Index size(char label) const { return x.size(axis(label)); }

  Shape sizes(std::string_view some) const {
    Shape shape;
    for (const char label : some) shape.push_back(size(label));
    return shape;
  }

  Tensor<T, D> arranged(std::string_view order) const {
    Shape axes;
    for (const char label : order) axes.push_back(axis(label));
    return x.permute(axes);
  }

  void take_diagonals() {
    for (const char label : std::string(labels)) {
      while (std::ranges::count(labels, label) > 1) {
        const std::size_t first = labels.find(label), last = labels.rfind(label);
        require(x.size(first) == x.size(last), "einsum",
                "the axes of a repeated letter must have one size; got '{}' for {}", label, x.shape());
        x = diagonal(x, 0, first, last);
        labels.erase(last, 1).erase(first, 1) += label;
      }
    }
  }

  void sum_all_but(std::string_view kept) {
    Axes axes;
    for (const char label : labels) {
      if (!has_label(kept, label)) axes.push_back(axis(label));
    }
    if (axes.rank() > 0) x = sum(x, axes);
    std::erase_if(labels, [&](char label) { return !has_label(kept, label); });
  }

  /// Drops the axes of size 1 that broadcast against `other`, which then has those labels to itself.
  void drop_broadcast_axes(const Labelled& other) {
    for (const char label : other.labels) {
      if (!has_label(labels, label) || size(label) == other.size(label) || other.size(label) == 1) continue;
      require(size(label) == 1, "einsum", "the sizes of '{}' must match or be 1; got {} and {}",
              label < 'A' ? "..." : std::string{label}, size(label), other.size(label));
      x = x.squeeze(axis(label));
      std::erase(labels, label);
    }
  }
};

/// [batch, rows, inner] times [batch, inner, columns], where `inner` has the shared labels that are not `kept`.
template <Floating T, Device D>
Labelled<T, D> contract(Labelled<T, D> a, Labelled<T, D> b, const std::string& kept) {
  a.drop_broadcast_axes(b);
  b.drop_broadcast_axes(a);
  a.sum_all_but(kept + b.labels);
  b.sum_all_but(kept + a.labels);
  std::string batch, rows, inner, columns = b.labels;
  for (const char label : a.labels) {
    std::string& shared = has_label(kept, label) ? batch : inner;
    (std::erase(columns, label) > 0 ? shared : rows) += label;
  }
  const Index count = a.sizes(batch).numel(), depth = a.sizes(inner).numel();
  const auto left = a.arranged(batch + rows + inner).reshape({count, a.sizes(rows).numel(), depth});
  const auto right = b.arranged(batch + inner + columns).reshape({count, depth, b.sizes(columns).numel()});
  Shape shape = a.sizes(batch + rows);
  for (const Index size : b.sizes(columns)) shape.push_back(size);
  const bool is_dot = left.size(1) * right.size(2) == 1;  // Many tiny products would be slow.
  if (is_dot && depth > 1)
    return {sum(left.flatten(1) * right.flatten(1), 1).reshape(shape), batch + rows + columns};
  return {(depth == 1 ? left * right : matmul(left, right)).reshape(shape), batch + rows + columns};
}

}  // namespace detail

/// Sums products by Einstein's notation, as in "bij,kj->kbi". Without "->", the result has the letters that appear
/// once, in alphabetical order. "..." stands for any axes, and a size of 1 broadcasts.
template <Floating T, Device D>
Tensor<T, D> einsum(std::string_view equation, const std::vector<Tensor<T, D>>& operands) {
  std::vector<Shape> shapes(operands.size());
  std::ranges::transform(operands, shapes.begin(), [](const auto& x) { return x.shape(); });
  const detail::Einsum plan(equation, shapes);
  detail::Labelled<T, D> total;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    std::string kept = plan.result;
    for (std::size_t later = i + 1; later < operands.size(); ++later) kept += plan.operands[later];
    detail::Labelled<T, D> next{operands[i], plan.operands[i]};
    next.take_diagonals();
    total = i == 0 ? next : detail::contract(total, next, kept);
  }
  total.sum_all_but(plan.result);
  return total.arranged(plan.result);
}

template <Floating T, Device D, std::same_as<Tensor<T, D>>... Rest>
Tensor<T, D> einsum(std::string_view equation, const Tensor<T, D>& first, const Rest&... rest) {
  return einsum(equation, std::vector<Tensor<T, D>>{first, rest...});
}

}  // namespace gradus
