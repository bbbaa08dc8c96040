#include "exercises/11_flops/task.hpp"

namespace gradus::course {

namespace {

Index matrix_weights_in_block(const Sizes& sizes) {
  return 4 * sizes.dim * sizes.dim + 3 * sizes.dim * sizes.hidden;
}

}  // namespace

Index parameter_count(const Sizes& sizes) {
  const Index gains = (2 * sizes.layers + 1) * sizes.dim;
  return sizes.vocab * sizes.dim + sizes.layers * matrix_weights_in_block(sizes) + gains;
}

Index state_bytes(const Sizes& sizes) { return 4 * 4 * parameter_count(sizes); }

// Backward has two products for each one in forward.
Index linear_flops(const Sizes& sizes) {
  return 3 * 2 * sizes.batch * sizes.time * sizes.layers * matrix_weights_in_block(sizes);
}

Index attention_flops(const Sizes& sizes) {
  const Index one_product = 2 * sizes.batch * sizes.time * sizes.time * sizes.dim;
  return 3 * sizes.layers * 2 * one_product / 2;
}

Index head_flops(const Sizes& sizes) { return 3 * 2 * sizes.batch * sizes.time * sizes.dim * sizes.vocab; }

Index linear_bytes(const Sizes& sizes) {
  const Index tokens = sizes.batch * sizes.time, dim = sizes.dim, hidden = sizes.hidden;
  const auto numbers = [&](Index in, Index out) { return tokens * in + in * out + tokens * out; };
  const Index block = numbers(dim, 3 * dim) + numbers(dim, dim) + numbers(dim, 2 * hidden) + numbers(hidden, dim);
  return 3 * 4 * sizes.layers * block;
}

}  // namespace gradus::course
