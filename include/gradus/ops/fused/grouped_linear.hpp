#pragma once

// A linear layer in which each group of rows has its own weights, as in a mixture of experts.

#include <vector>

#include "gradus/ops/fused/linear.hpp"
#include "gradus/ops/join.hpp"

namespace gradus {
namespace detail {

struct GroupedLinearForm {
  std::vector<Index> sizes;
};

/// The weight as [parts, groups, out, in].
template <Floating W, Device D>
Tensor<W, D> with_parts(const Tensor<W, D>& weight) {
  return weight.rank() == 3 ? weight.unsqueeze(0) : weight;
}

/// Calls action(part, group, first row, rows) for each product.
inline void for_each_product(Index parts, const std::vector<Index>& sizes,
                             FunctionRef<Index, Index, Index, Index> action) {
  Index group = 0, first = 0;
  for (const Index rows : sizes) {
    for (Index part = 0; part < parts; ++part) action(part, group, first, rows);
    first += rows;
    ++group;
  }
}

/// One [out, in] matrix of gemm_ready weights.
template <Floating T, Device D>
Matrix<const T> matrix_of_group(const Tensor<T, D>& weights, Index part, Index group) {
  Matrix<const T> matrix = as_matrix(weights)[group];
  matrix.data += part * weights.strides()[0];
  return matrix;
}

}  // namespace detail

/// x is [rows, in], of which the first sizes[0] rows are multiplied by weight[0]ᵀ, the next sizes[1] by weight[1]ᵀ,
/// and so on. A weight [groups, out, in] gives [rows, out]. One of [parts, groups, out, in] gives the parts'
/// results side by side, [rows, parts·out]. The weights of an empty group are not read.
template <Floating T, detail::WeightOf<T> W, Device D>
Tensor<T, D> grouped_linear(const Tensor<T, D>& x, const Tensor<W, D>& weight, const std::vector<Index>& sizes) {
  using namespace detail;
  require(x.rank() == 2 && (weight.rank() == 3 || weight.rank() == 4) && x.size(1) == weight.size(-1),
          "grouped_linear", "the input must be [rows, in] and the weight [groups, out, in]; got {} and {}",
          x.shape(), weight.shape());
  Index total = 0;
  for (const Index size : sizes) {
    require(size >= 0 && size <= x.size(0), "grouped_linear", "a group has 0 to {} rows; got {}", x.size(0), size);
    total += size;
  }
  require(std::ssize(sizes) == weight.size(-3) && total == x.size(0), "grouped_linear",
          "there must be {} sizes that add up to {}; got {} that add up to {}", weight.size(-3), x.size(0),
          sizes.size(), total);
  const Index parts = weight.rank() == 4 ? weight.size(0) : 1, groups = weight.size(-3);
  const Index out = weight.size(-2), in = weight.size(-1);
  require(parts > 0, "grouped_linear", "the weight needs at least one part; got {}", weight.shape());

  if (is_unfused()) return forward_through<T>(GroupedLinearForm{sizes}, x, weight);
  const auto input = as_rows(x), weights = gemm_ready(with_parts(read_as<T>(weight.detach())));
  auto y = Tensor<T, D>::empty({total, parts * out});
  const Matrix<T> result{y.mutable_data(), parts * out};
  for_each_product(parts, sizes, [&](Index part, Index group, Index first, Index rows) {
    if (rows == 0) return;
    D::gemm(Gemm<T, T>{rows, out, in, as_matrix(input).from(first, 0),
                       matrix_of_group(weights, part, group).transposed(), result.from(first, part * out)});
  });

  return record(
      "grouped_linear", std::move(y), inputs(x, weight),
      differentiable([=, input = Saved(input), weight = Saved(weight)](const auto& dy, auto dx, auto dweight) {
        if (creates_graph())
          return backward_through(GroupedLinearForm{sizes}, dy, Operand{dx, *input}, Operand{dweight, *weight});
        const auto grad_output = as_rows(dy), matrices = gemm_ready(with_parts(read_as<T>(weight->detach())));
        const Destination<T> to_x = dx.destination();
        const Destination<W> to_weight = dweight.destination();
        for_each_product(parts, sizes, [&](Index part, Index group, Index first, Index rows) {
          const auto dy_block = as_matrix(grad_output).from(first, part * out);
          if (dx && rows > 0)
            multiply_into<D>(Destination<T>{to_x.data + first * in, to_x.accumulate || part > 0}, rows, in, out,
                             dy_block, matrix_of_group(matrices, part, group));
          if (dweight)  // For an empty group it writes zeros.
            multiply_into<D>(
                Destination<W>{to_weight.data + (part * groups + group) * out * in, to_weight.accumulate}, out, in,
                rows, dy_block.transposed(), as_matrix(*input).from(first, 0));
        });
      }));
}

namespace composed {

template <Floating T, detail::WeightOf<T> W, Device D>
Tensor<T, D> grouped_linear(const Tensor<T, D>& x, const Tensor<W, D>& weight, const std::vector<Index>& sizes) {
  std::vector<Tensor<T, D>> results;
  Index first = 0;
  for (const Index rows : sizes) {
    const auto matrix = detail::with_parts(weight).select(1, std::ssize(results)).flatten(0, 1);
    results.push_back(composed::linear(x.slice(0, first, first + rows), matrix));
    first += rows;
  }
  return cat(results);
}

}  // namespace composed

namespace detail {

template <std::floating_point A, Device D>
Tensor<A, D> compose(const GroupedLinearForm& form, const std::vector<Tensor<A, D>>& x) {
  return composed::grouped_linear(x[0], x[1], form.sizes);
}

}  // namespace detail
}  // namespace gradus
