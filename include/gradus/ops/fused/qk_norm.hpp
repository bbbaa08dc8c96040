#pragma once

// QK-norm on a packed QKV in one pass, where splitting it and joining it again would take three.

#include "gradus/ops/fused/norm.hpp"

namespace gradus {
namespace detail {

struct QkNormForm {
  Index kv_heads;
  double eps;
};

/// A row is a token's heads: its queries, its keys and its values.
template <Floating T>
struct QkNorm {
  using Stored = T;
  Norm<T, false> query, key;
  Index heads, kv_heads;

  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team) const {
    const Index first = row * (heads + 2 * kv_heads), values = (first + heads + kv_heads) * key.width;
    for (Index head = 0; head < heads + kv_heads; ++head) (head < heads ? query : key)(first + head, team);
    team.each(kv_heads * key.width, [&](auto at) { at.store(key.y + values, at.load(key.x + values)); });
  }
};

template <Floating T>
struct QkNormBackward {
  using Stored = T;
  NormBackward<T, false> query, key;
  Index heads, kv_heads;

  /// `sums` holds the gradient of the queries' weight, and after it that of the keys'.
  GRADUS_HOST_DEVICE void operator()(Index row, Team auto team, Wide<T>* sums) const {
    const Index first = row * (heads + 2 * kv_heads), values = (first + heads + kv_heads) * key.width;
    for (Index head = 0; head < heads + kv_heads; ++head)
      (head < heads ? query : key)(first + head, team, head < heads ? sums : sums + key.width);
    if (key.dx.data == nullptr) return;
    team.each(kv_heads * key.width, [&](auto at) { key.dx.write(at, values, at.load(key.dy + values)); });
  }
};

}  // namespace detail

/// rms_norm of each query and key in [..., heads + 2·kv_heads, head_dim]. The values pass unchanged.
template <Floating T, Device D>
Tensor<T, D> qk_norm(const Tensor<T, D>& qkv, Index kv_heads, const detail::WideParameter<T, D>& q_weight,
                     const detail::WideParameter<T, D>& k_weight, double eps = 1e-5) {
  using namespace detail;
  using A = Wide<T>;
  require(qkv.rank() >= 2 && kv_heads > 0 && qkv.size(-2) > 2 * kv_heads, "qk_norm",
          "the input must be [..., heads + 2·kv_heads, head_dim]; got {} for {} kv_heads", qkv.shape(), kv_heads);
  const Index tokens = qkv.shape().product(0, qkv.rank() - 2), heads = qkv.size(-2) - 2 * kv_heads,
              width = qkv.size(-1);
  require(q_weight.shape() == Shape{width} && k_weight.shape() == Shape{width}, "qk_norm",
          "the weights must be [{}]; got {} and {}", width, q_weight.shape(), k_weight.shape());
  if (is_unfused()) return forward_through<T>(QkNormForm{kv_heads, eps}, qkv, q_weight, k_weight);
  const Saved input(dense(qkv));
  const Saved q_gain(dense(q_weight)), k_gain(dense(k_weight));
  const auto stats = Tensor<A, D>::empty({tokens * qkv.size(-2), 2});
  auto y = Tensor<T, D>::empty(qkv.shape());
  Norm<T, false> query{input->data(), q_gain->data(),     nullptr, y.mutable_data(), stats.mutable_data(),
                       width,         static_cast<A>(eps)},
      key = query;
  key.weight = k_gain->data();
  D::template rows<A>(tokens, qkv.size(-2) * width, QkNorm<T>{query, key, heads, kv_heads});

  return record("qk_norm", std::move(y), inputs(qkv, q_weight, k_weight),
                differentiable([=](const auto& dy, auto dqkv, auto dq_weight, auto dk_weight) {
                  if (creates_graph())
                    return backward_through(QkNormForm{kv_heads, eps}, dy, Operand{dqkv, *input},
                                            Operand{dq_weight, *q_gain}, Operand{dk_weight, *k_gain});
                  const auto grad_output = dense(dy);
                  NormBackward<T, false> of_query{input->data(), grad_output.data(), q_gain->data(),
                                                  stats.data(),  dqkv.destination(), width},
                      of_key = of_query;
                  of_key.weight = k_gain->data();
                  const auto sums = rows_with_column_sums<A, D>(
                      tokens, 2 * width, QkNormBackward<T>{of_query, of_key, heads, kv_heads});
                  dq_weight.adopt(sums.slice(0, 0, width));
                  dk_weight.adopt(sums.slice(0, width, 2 * width));
                }));
}

namespace composed {

template <Floating T, Device D>
Tensor<T, D> qk_norm(const Tensor<T, D>& qkv, Index kv_heads, const detail::WideParameter<T, D>& q_weight,
                     const detail::WideParameter<T, D>& k_weight, double eps = 1e-5) {
  const auto parts = split(qkv, {qkv.size(-2) - 2 * kv_heads, kv_heads, kv_heads}, -2);
  return cat({composed::rms_norm(parts[0], q_weight, eps), composed::rms_norm(parts[1], k_weight, eps), parts[2]},
             -2);
}

}  // namespace composed

namespace detail {

template <std::floating_point A, Device D>
Tensor<A, D> compose(const QkNormForm& form, const std::vector<Tensor<A, D>>& x) {
  return composed::qk_norm(x[0], form.kv_heads, x[1], x[2], form.eps);
}

}  // namespace detail
}  // namespace gradus
