#pragma once

// Rotary position embedding, in the rotate-half form of Llama.

#include <cmath>

#include "gradus/kernels/rope.hpp"
#include "gradus/ops/join.hpp"
#include "gradus/ops/operators.hpp"

namespace gradus {

/// Slows the rotations by `factor`. With an `original_context`, as in Llama 3.1, that holds only for pairs that
/// turn at most `low_turns` times within it. From `high_turns` on they keep their rate, and between it is blended.
struct RopeScaling {
  double factor = 1, original_context = 0, low_turns = 1, high_turns = 4;
};

namespace detail {

template <std::floating_point A>
struct RopeAngles {
  A* table;
  Index half;
  double theta;
  RopeScaling scaling;

  GRADUS_HOST_DEVICE void operator()(Index i) const {
    const Index position = i / half, pair = i % half;
    const double rate = pow(theta, -static_cast<double>(pair) / static_cast<double>(half));
    const double turns = scaling.original_context * rate / 6.283185307179586;
    const double kept =
        fmin(fmax((turns - scaling.low_turns) / (scaling.high_turns - scaling.low_turns), 0.0), 1.0);
    const double angle = static_cast<double>(position) * rate * (kept + (1 - kept) / scaling.factor);
    table[position * 2 * half + pair] = static_cast<A>(cos(angle));
    table[position * 2 * half + half + pair] = static_cast<A>(sin(angle));
  }
};

struct RopeForm {
  Index rotated_heads;
};

/// The gradient rotates back, in place if `may_overwrite` lets it.
template <Floating T, Device D>
Tensor<T, D> rotate(const Tensor<T, D>& x, const Saved<Wide<T>, D>& table, Index rotated_heads, Wide<T> direction,
                    bool may_overwrite = false) {
  const Shape shape = x.shape();
  const Index tokens = shape.product(0, shape.rank() - 2), period = table->rank() == 4 ? tokens : shape[-3];
  auto y = may_overwrite ? x.detach() : Tensor<T, D>::empty(shape);
  D::template rows<Wide<T>>(tokens, shape[-2] * shape[-1],
                            Rotate<T>{dense(x).data(), y.mutable_data(), table->data(), period, shape[-2],
                                      rotated_heads, shape[-1] / 2, direction});
  return record("rope", std::move(y), inputs(x), differentiable([=](const auto& dy, auto dx) {
                  dx +=
                      rotate(dy, table, rotated_heads, -direction, !creates_graph() && Internals::is_exclusive(dy));
                }));
}

}  // namespace detail

/// [positions, 2, head_dim / 2]: the cosines and sines of position·theta^(-2i / head_dim).
template <std::floating_point A = float, Device D = Cpu>
Tensor<A, D> rope_table(Index positions, Index head_dim, double theta = 10000, RopeScaling scaling = {}) {
  require(head_dim % 2 == 0 && theta > 0, "rope", "the head size must be even and theta positive; got {} and {}",
          head_dim, theta);
  require(scaling.factor > 0 && scaling.low_turns > 0 && scaling.low_turns < scaling.high_turns, "rope",
          "a scaling needs a positive factor, and 0 < low_turns < high_turns");
  auto table = Tensor<A, D>::empty({positions, 2, head_dim / 2});
  D::for_each(positions * head_dim / 2, 32,
              detail::RopeAngles<A>{table.mutable_data(), head_dim / 2, theta, scaling});
  return table;
}

/// Rotates x, [..., time, heads, head_dim], by the table's first `time` rows; slice the table to start later.
/// A table of [batch, time, 2, head_dim / 2] gives each sequence its own positions.
/// With `rotated_heads`, later heads pass unchanged, as the values of a packed QKV must. It works in place if
/// nothing else holds x.
template <Floating T, Device D>
Tensor<T, D> rope(Tensor<T, D> x, const Tensor<Wide<T>, D>& table, Index rotated_heads = -1) {
  const bool is_shared = x.rank() >= 3 && table.rank() == 3 && table.size(0) >= x.size(-3);
  const bool is_batched =
      x.rank() == 4 && table.rank() == 4 && table.size(0) == x.size(0) && table.size(1) == x.size(1);
  require((is_shared || is_batched) && table.size(-2) == 2 && 2 * table.size(-1) == x.size(-1), "rope",
          "the input must be [..., time, heads, head_dim] and the table [at least time, 2, head_dim / 2]; got {} "
          "and {}",
          x.shape(), table.shape());
  require(rotated_heads <= x.size(-2), "rope", "cannot rotate {} heads of {}", rotated_heads, x.shape());
  require(!will_record(table), "rope", "the table takes no gradient; detach it, or use composed::rope");
  if (detail::is_unfused()) return detail::forward_through<T>(detail::RopeForm{rotated_heads}, x, table);
  const bool may_overwrite = detail::Internals::is_exclusive(x) && detail::autograd_state().observer == nullptr;
  return detail::rotate(x, Saved(detail::dense(table)), rotated_heads < 0 ? x.size(-2) : rotated_heads, 1,
                        may_overwrite);
}

namespace composed {

template <Floating T, Device D>
Tensor<T, D> rope(const Tensor<T, D>& x, const Tensor<Wide<T>, D>& table, Index rotated_heads = -1) {
  const Index heads = x.size(-2), rotated = rotated_heads < 0 ? heads : rotated_heads, half = x.size(-1) / 2;
  const auto angles = table.slice(-3, 0, x.size(-3));
  const auto cosine = angles.slice(-2, 0, 1), sine = angles.slice(-2, 1, 2);  // [time, 1, half]
  const auto wide = cast<Wide<T>>(x.slice(-2, 0, rotated));
  const auto a = wide.slice(-1, 0, half), b = wide.slice(-1, half, 2 * half);
  return cat({cast<T>(cat({a * cosine - b * sine, b * cosine + a * sine}, -1)), x.slice(-2, rotated, heads)}, -2);
}

}  // namespace composed

namespace detail {

template <std::floating_point A, Device D>
Tensor<A, D> compose(const RopeForm& form, const std::vector<Tensor<A, D>>& x) {
  return composed::rope(x[0], x[1], form.rotated_heads);
}

}  // namespace detail
}  // namespace gradus
