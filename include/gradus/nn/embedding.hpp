#pragma once

// The Embedding layer.

#include "gradus/nn/module.hpp"
#include "gradus/ops/index.hpp"

namespace gradus::nn {

/// A lookup table with one vector for each id.
template <Floating T, Device D = Cpu>
class Embedding : public Module<T, D> {
 public:
  Embedding(Index count, Index dim, const Init& init, double deviation = 1)
      : Module<T, D>(init),
        weight(this->add_parameter(
            {"weight", (init / "weight").normal<Wide<T>, D>({count, dim}, deviation), Role::kEmbedding})) {}

  Tensor<T, D> operator()(const Tensor<Index, D>& ids) const { return embedding<T>(ids, weight); }

  const Tensor<Wide<T>, D> weight;  // [count, dim]
};

}  // namespace gradus::nn

namespace gradus::detail {

/// A table that starts at zero, and of which a step reads few rows.
template <std::floating_point P, Device D>
nn::Parameter<P, D> sparse_table(const std::string& name, Index rows, Index dim) {
  nn::Parameter<P, D> table{name, zeros<P, D>({rows, dim}), nn::Role::kEmbedding};
  table.is_sparse = true;
  return table;
}

}  // namespace gradus::detail
