#pragma once

// One case of the op table: its inputs, its op, and the op's unfused reference.

#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "gradus/check/op_table/draw.hpp"
#include "gradus/ops/cast.hpp"
#include "gradus/ops/compare.hpp"
#include "gradus/ops/dropout.hpp"
#include "gradus/ops/random.hpp"

namespace gradus::detail {

/// x's values outside the graph: if the draw asks for it, with the axes reversed in memory and gaps between
/// elements.
template <Element T, Device D>
Tensor<T, D> laid_out(const Tensor<T, D>& x, const Draw& draw) {
  if (!draw.strided) return x;
  Strides strides = x.shape();
  Index span = 1 + static_cast<Index>(draw.seed % 2);
  for (int axis = 0; axis < x.rank(); ++axis) {
    strides[axis] = span;
    span = span * x.size(axis) + 1;
  }
  return Internals::view(zeros<T, D>({span + 1}), x.shape(), strides, 1).copy_(x);
}

/// What an op in the table is called with. Each input is there as T and, for a parameter, in the wide type.
template <Floating T, Device D>
struct OpArguments {
  Draw draw;
  std::vector<Tensor<T, D>> inputs{};
  std::vector<Tensor<Wide<T>, D>> wide{};
  // So that a benchmark does not time the drawing
  mutable std::map<std::string, Tensor<Index, D>> drawn_indices{};
  mutable std::map<std::string, Tensor<bool, D>> drawn_flags{};

  const Tensor<T, D>& operator[](std::size_t input) const { return inputs[input]; }

  /// In [low, limit).
  Tensor<Index, D> indices(std::string_view pattern, Index limit, Index low = 0) const {
    auto& kept = drawn_indices[fmt::format("{} {} {}", pattern, limit, low)];
    Rng source = Rng{draw.seed}.stream("indices");
    if (!kept.defined())
      kept = laid_out(randint<D>(low, larger(limit, low + 1), draw.shapes(pattern).front(), source), draw);
    return kept;
  }

  /// In [0, limit), and different along the last axis if that is no longer than the limit.
  Tensor<Index, D> distinct(std::string_view pattern, Index limit) const {
    auto& kept = drawn_indices[fmt::format("distinct {} {}", pattern, limit)];
    if (kept.defined()) return kept;
    const Shape shape = draw.shapes(pattern).front();
    Rng source = Rng{draw.seed}.stream("distinct");
    std::vector<Index> order(static_cast<std::size_t>(larger(limit, 1))), list;
    std::iota(order.begin(), order.end(), 0);
    for (Index i = 0; i < shape.numel(); ++i) {
      const Index place = i % shape[-1] % std::ssize(order);
      std::swap(order[place], order[place + source.below(std::ssize(order) - place)]);
      list.push_back(order[place]);
    }
    return kept = laid_out(Tensor<Index, D>::from(shape, list), draw);
  }

  Tensor<bool, D> flags(std::string_view pattern) const {
    auto& kept = drawn_flags[std::string(pattern)];
    if (!kept.defined()) kept = laid_out(indices(pattern, 3) != 0, draw);
    return kept;
  }

  /// It starts anew on every call, so that each run drops the same elements.
  DeviceRng<D> rng() const { return DeviceRng<D>(Rng{draw.seed}.stream("dropout")); }
};

template <Floating T, Device D>
struct OpCase {
  using Function = Tensor<Wide<T>, D> (*)(const OpArguments<T, D>&);

  const char* name;
  const char* shapes;  ///< See Draw::shapes.
  Domain domain;
  Function op;
  Function composed = nullptr;  ///< The same function from basic ops, for a fused one.
  bool has_gradient = true;
};

}  // namespace gradus::detail

// The end of a table's line. The expression reads its arguments from `x`.
#define GRADUS_OP(...) [](const OpArguments<T, D>& x) { return cast<Wide<T>>(__VA_ARGS__); }
#define GRADUS_FUSED_OP(...) GRADUS_OP(gradus::__VA_ARGS__), GRADUS_OP(composed::__VA_ARGS__)
#define GRADUS_STEP_OP(...) GRADUS_OP(__VA_ARGS__), nullptr, false
