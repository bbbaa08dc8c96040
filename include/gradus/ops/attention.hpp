#pragma once

// Scaled dot-product attention, softmax(scale·q·kᵀ + bias)·v, in memory that grows linearly with the context.

#include <array>
#include <cmath>
#include <optional>
#include <type_traits>

#include "gradus/ops/dropout.hpp"
#include "gradus/ops/extrema.hpp"
#include "gradus/ops/matmul.hpp"
#include "gradus/ops/softmax.hpp"
#include "gradus/ops/where.hpp"

namespace gradus {

template <Floating T, Device D = Cpu>
struct AttentionOptions {
  /// A query sees no later key. When there are more keys than queries, the queries are the last positions.
  bool causal = false;
  /// Both broadcast to [batch, heads, queries, keys]. A query that may see nothing gives zeros.
  Tensor<bool, D> mask{};         ///< True where a query may see a key.
  Tensor<T, D> bias{};            ///< Added to the scores. It can be learned.
  std::optional<double> scale{};  ///< 1 / √head_dim by default.
  double dropout = 0;             ///< Of the probabilities. It needs `rng`.
  std::optional<DeviceRng<D>> rng{};
  /// Causal with the queries as the first positions, so that query i sees the keys up to i: PyTorch's `is_causal`.
  bool causal_upper_left = false;
};

namespace detail {

/// Query i sees the keys up to i plus this.
template <Floating T, Device D>
Index visible_diagonal(const AttentionOptions<T, D>& options, Index queries, Index keys) {
  require(!(options.causal && options.causal_upper_left), "attention",
          "causal and causal_upper_left align the queries differently; set only one");
  if (options.causal_upper_left) return 0;
  return options.causal ? keys - queries : keys;
}

/// Checks the inputs of one call, and keeps what its forward and backward share.
template <Floating T, Device D>
class AttentionCall {
 public:
  using Value = Tensor<T, D>;

  AttentionCall(const Value& q, const Value& k, const Value& v, const AttentionOptions<T, D>& options)
      : q_(with_dense_heads(q)), k_(with_dense_heads(k)), v_(with_dense_heads(v)) {
    require(q.rank() == 4 && k.rank() == 4 && k.shape() == v.shape() && q.size(0) == k.size(0) &&
                q.size(3) == k.size(3),
            "attention",
            "q must be [batch, heads, queries, dim], and k and v [batch, kv_heads, keys, dim]; got {}, {} and {}",
            q.shape(), k.shape(), v.shape());
    require(k.size(1) > 0 && q.size(1) % k.size(1) == 0, "attention",
            "heads must be a multiple of kv_heads; got {} and {}", q.shape(), k.shape());
    diagonal_ = visible_diagonal(options, q.size(2), k.size(2));
    scale_ = static_cast<Wide<T>>(options.scale.value_or(1 / std::sqrt(static_cast<double>(larger(q.size(3), 1)))));
    if (options.mask.defined()) require_broadcasts_to("attention", options.mask.shape(), scores_shape());
    if (options.bias.defined()) require_broadcasts_to("attention", options.bias.shape(), scores_shape());
    bias = options.bias;
    if (options.mask.defined())
      bias = where(options.mask, bias.defined() ? bias : zeros<T, D>({}), -kInfinity<float>);
    if (bias.defined()) broadcast_bias_ = Saved(broadcast_view(bias, scores_shape()));
    if (options.dropout == 0) return;
    if (!options.rng) fail("attention", "dropout needs an rng");
    dropout_ = {"attention", options.dropout, *options.rng, scores_shape().numel()};
  }

  /// [batch, queries, heads, dim], the order in which the output projection reads it.
  Value forward() {
    const Shape& q = q_->shape();
    const auto out = Value::empty({q[0], q[2], q[1], q[3]});
    log_sum_ = Tensor<Wide<T>, D>::empty(q.with(-1, 2));
    out_ = Saved(out);
    D::attention(problem());
    return out;
  }

  /// dout is shaped like the output, and the rest like q, k and v.
  void backward(const Value& dout, const Value& dq, const Value& dk, const Value& dv, Grad<T, D> dbias) const {
    const Value grad_output = with_dense_heads(dout.transpose(1, 2));
    const Value dscores = dbias ? zeros<T, D>(scores_shape()) : Value{};
    D::attention_backward(problem(), AttentionGradients<T>{heads<const T>(grad_output), heads<T>(dq), heads<T>(dk),
                                                           heads<T>(dv), dbias ? dscores.mutable_data() : nullptr});
    // A masked score's gradient is 0·dout, and dout may be infinite.
    if (dbias) dbias += sum_to(diagonal_ < k_->size(2) ? tril(dscores, diagonal_) : dscores, dbias.shape());
  }

  Value bias;  // With the mask folded in

 private:
  static Value with_dense_heads(const Value& x) {
    const bool is_dense = x.rank() == 4 && x.strides()[3] == 1 && x.strides()[2] >= x.size(3);
    return is_dense ? x.detach() : copy_as<T>(x);
  }

  /// Outputs are new tensors that nobody has saved yet, so their writes need no counting.
  template <class Pointee>
  static Heads<Pointee> heads(const Value& x) {
    if (!x.defined()) return {};
    return {const_cast<T*>(x.data()), x.strides()[0], x.strides()[1], x.strides()[2], x.strides()[3]};
  }

  Shape scores_shape() const { return q_->shape().with(3, k_->size(2)); }

  AttentionProblem<T> problem() const {
    const Shape &q = q_->shape(), &k = k_->shape();
    return {.batch = q[0],
            .heads = q[1],
            .kv_heads = k[1],
            .queries = q[2],
            .keys = k[2],
            .head_dim = q[3],
            .q = heads<const T>(*q_),
            .k = heads<const T>(*k_),
            .v = heads<const T>(*v_),
            .out = heads<T>(out_->transpose(1, 2)),
            .log_sum = reinterpret_cast<LogSum<Wide<T>>*>(log_sum_.mutable_data()),
            .bias = heads<const T>(*broadcast_bias_),
            .scale = scale_,
            .diagonal = diagonal_,
            .dropout = dropout_.mask()};
  }

  Saved<T, D> q_, k_, v_, broadcast_bias_, out_;
  Tensor<Wide<T>, D> log_sum_;
  Wide<T> scale_;
  Index diagonal_;
  DropoutDraw<D> dropout_;
};

}  // namespace detail

/// q is [batch, heads, queries, dim], and k and v are [batch, kv_heads, keys, dim]. Each group of
/// heads / kv_heads query heads shares a key head. The result is shaped like q.
template <Floating T, Device D>
Tensor<T, D> attention(const Tensor<T, D>& q, const Tensor<T, D>& k, const Tensor<T, D>& v,
                       const std::type_identity_t<AttentionOptions<T, D>>& options = {}) {
  detail::AttentionCall<T, D> call(q, k, v, options);
  auto out = call.forward();
  return record("attention", std::move(out), inputs(q, k, v, call.bias),
                [call, q_shape = q.shape(), k_shape = k.shape()](const auto& dout, auto dq, auto dk, auto dv,
                                                                 auto dbias) {
                  const auto like = Tensor<T, D>::empty;
                  std::array grads{like(q_shape), like(k_shape), like(k_shape)};
                  call.backward(dout, grads[0], grads[1], grads[2], dbias);
                  dq += std::move(grads[0]);
                  dk += std::move(grads[1]);
                  dv += std::move(grads[2]);
                })
      .transpose(1, 2);
}

/// Views q, k and v of a packed [batch, time, heads + 2·kv_heads, dim], in the form that `attention` takes.
template <Floating T, Device D>
std::array<Tensor<T, D>, 3> unpack_qkv(const Tensor<T, D>& qkv, Index kv_heads) {
  require(qkv.rank() == 4 && kv_heads > 0 && qkv.size(2) > 2 * kv_heads, "attention",
          "a packed input must be [batch, time, heads + 2·kv_heads, dim]; got {} with {} kv_heads", qkv.shape(),
          kv_heads);
  const Index heads = qkv.size(2) - 2 * kv_heads;
  const auto by_head = qkv.transpose(1, 2);
  return {by_head.slice(1, 0, heads), by_head.slice(1, heads, heads + kv_heads),
          by_head.slice(1, heads + kv_heads, qkv.size(2))};
}

/// Self-attention that reads a packed QKV and writes its gradient in place. The result is [batch, time, heads,
/// dim].
template <Floating T, Device D>
Tensor<T, D> packed_attention(const Tensor<T, D>& qkv, Index kv_heads,
                              const std::type_identity_t<AttentionOptions<T, D>>& options = {}) {
  const auto [q, k, v] = unpack_qkv(qkv.detach(), kv_heads);
  detail::AttentionCall<T, D> call(q, k, v, options);
  auto out = call.forward();
  return record("attention", std::move(out), inputs(qkv, call.bias),
                [call, kv_heads, shape = qkv.shape()](const auto& dout, auto dqkv, auto dbias) {
                  const auto grad_qkv = Tensor<T, D>::empty(shape);
                  const auto [dq, dk, dv] = unpack_qkv(grad_qkv, kv_heads);
                  call.backward(dout, dq, dk, dv, dbias);
                  dqkv += grad_qkv;
                });
}

namespace composed {

/// [batch, heads, queries, keys] in the wide type: how much each query takes from each key.
template <Floating T, Device D>
Tensor<Wide<T>, D> attention_weights(const Tensor<T, D>& q, const Tensor<T, D>& k,
                                     const std::type_identity_t<AttentionOptions<T, D>>& options = {}) {
  using A = Wide<T>;
  const Index queries = q.size(2), keys = k.size(2);
  const auto grouped = cast<A>(q).reshape({q.size(0), k.size(1), q.size(1) / k.size(1) * queries, q.size(3)});
  auto scores = matmul(grouped, cast<A>(k).transpose()).reshape(q.shape().with(3, keys));
  scores = scores * options.scale.value_or(1 / std::sqrt(static_cast<double>(detail::larger(q.size(3), 1))));
  if (options.bias.defined()) scores = scores + cast<A>(options.bias);
  if (options.mask.defined()) scores = where(options.mask, scores, -kInfinity<A>);
  if (const Index diagonal = detail::visible_diagonal(options, queries, keys); diagonal < keys)
    scores = where(tril(ones<bool, D>({queries, keys}), diagonal), scores, -kInfinity<A>);
  const auto sees_something = any(scores != -kInfinity<A>, -1, true);
  return where(sees_something, softmax(where(sees_something, scores, 0)), 0);
}

/// The second half of attention: each query's weighted sum of the values.
template <Floating T, Device D>
Tensor<T, D> mix_values(Tensor<Wide<T>, D> weights, const Tensor<T, D>& v,
                        const std::type_identity_t<AttentionOptions<T, D>>& options = {}) {
  if (options.dropout != 0 && !options.rng) fail("attention", "dropout needs an rng");
  if (options.rng) weights = dropout(weights, options.dropout, *options.rng);
  const Shape shape = weights.shape();
  const auto grouped = weights.reshape({shape[0], v.size(1), shape[1] / v.size(1) * shape[2], shape[3]});
  return cast<T>(matmul(grouped, cast<Wide<T>>(v)).reshape(shape.with(3, v.size(3))));
}

template <Floating T, Device D>
Tensor<T, D> attention(const Tensor<T, D>& q, const Tensor<T, D>& k, const Tensor<T, D>& v,
                       const std::type_identity_t<AttentionOptions<T, D>>& options = {}) {
  return mix_values(attention_weights(q, k, options), v, options);
}

}  // namespace composed
}  // namespace gradus
