#pragma once

// Scaled dot-product attention, softmax(scale·q·kᵀ + bias)·v, in memory that grows linearly with the context.

#include <array>
#include <cmath>
#include <optional>
#include <type_traits>

#include "gradus/ops/dropout.hpp"
#include "gradus/ops/extrema.hpp"
#include "gradus/ops/fused/softmax.hpp"
#include "gradus/ops/matmul.hpp"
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
  /// With either causal option: a query sees only itself and the `window - 1` keys before it. 0 is all.
  Index window = 0;
  /// Both broadcast to [batch, queries]: a query sees only the keys in [first_key, end_key). Unlike a mask, a
  /// window and these take no memory for the scores, and on the CPU no time for the keys that they hide.
  Tensor<Index, D> first_key{}, end_key{};
  double softcap = 0;  ///< If positive, a score s becomes softcap·tanh(s / softcap), before the bias.
};

namespace detail {

/// Query i sees the keys up to i plus this.
template <Floating T, Device D>
Index visible_diagonal(const AttentionOptions<T, D>& options, Index queries, Index keys) {
  require(!(options.causal && options.causal_upper_left), "attention",
          "causal and causal_upper_left align the queries differently; set only one");
  require(options.window == 0 || (options.window > 0 && (options.causal || options.causal_upper_left)), "attention",
          "a window must be positive, and needs causal; got {}. For keys on both sides, set first_key and end_key",
          options.window);
  require(options.softcap >= 0 && is_finite(options.softcap), "attention",
          "softcap must be finite and not negative; got {}", options.softcap);
  if (options.causal_upper_left) return 0;
  return options.causal ? keys - queries : keys;
}

/// The same options for another type, without the bias.
template <Floating To, Floating T, Device D>
AttentionOptions<To, D> without_bias(const AttentionOptions<T, D>& o) {
  return {o.causal, o.mask,      {},        o.scale,  o.dropout, o.rng, o.causal_upper_left,
          o.window, o.first_key, o.end_key, o.softcap};
}

/// `scores` with `filler` where the causal mask, the window or the range hides a key.
template <Floating A, Floating T, Device D>
Tensor<A, D> fill_hidden_keys(Tensor<A, D> scores, const AttentionOptions<T, D>& options, float filler) {
  const Index queries = scores.size(2), keys = scores.size(3), diagonal = visible_diagonal(options, queries, keys);
  const auto key = arange<Index, D>(keys), last = arange<Index, D>(diagonal, diagonal + queries).unsqueeze(1);
  const auto by_query = [&](const Tensor<Index, D>& limit) {
    require_broadcasts_to("attention", limit.shape(), {scores.size(0), queries});
    return broadcast_view(limit, {scores.size(0), queries}).reshape({scores.size(0), 1, queries, 1});
  };
  if (diagonal < keys) scores = where(key <= last, scores, filler);
  if (options.window > 0) scores = where(last - smaller(options.window, queries + keys) + 1 <= key, scores, filler);
  if (options.first_key.defined()) scores = where(by_query(options.first_key) <= key, scores, filler);
  if (options.end_key.defined()) scores = where(key < by_query(options.end_key), scores, filler);
  return scores;
}

template <std::floating_point A, Device D>
struct AttentionForm {
  AttentionOptions<A, D> options;
  DropoutDraw<D> dropout;
  Index kv_heads;
};

/// Checks the inputs of one call, and keeps what its forward and backward share.
template <Floating T, Device D>
class AttentionCall {
 public:
  using Value = Tensor<T, D>;

  AttentionCall(const Value& q, const Value& k, const Value& v, const AttentionOptions<T, D>& options)
      : q_(with_dense_heads(q)),
        k_(with_dense_heads(k)),
        v_(with_dense_heads(v)),
        options_(without_bias<Wide<T>>(options)) {
    require(q.rank() == 4 && k.rank() == 4 && v.rank() == 4 && k.shape().with(3, 0) == v.shape().with(3, 0) &&
                q.size(0) == k.size(0) && q.size(3) == k.size(3),
            "attention",
            "q must be [batch, heads, queries, dim], k [batch, kv_heads, keys, dim] and v [batch, kv_heads, keys, "
            "any]; got {}, {} and {}",
            q.shape(), k.shape(), v.shape());
    require(k.size(1) > 0 && q.size(1) % k.size(1) == 0, "attention",
            "heads must be a multiple of kv_heads; got {} and {}", q.shape(), k.shape());
    diagonal_ = visible_diagonal(options, q.size(2), k.size(2));
    scale_ = static_cast<Wide<T>>(options.scale.value_or(1 / std::sqrt(static_cast<double>(larger(q.size(3), 1)))));
    if (options.mask.defined()) require_broadcasts_to("attention", options.mask.shape(), scores_shape());
    if (options.bias.defined()) require_broadcasts_to("attention", options.bias.shape(), scores_shape());
    first_key_ = for_each_query(options.first_key);
    end_key_ = for_each_query(options.end_key);
    options_.mask = {};
    bias = options.bias;
    if (options.mask.defined())
      bias = where(options.mask, bias.defined() ? bias : zeros<T, D>({}), -kInfinity<float>);
    if (bias.defined()) broadcast_bias_ = Saved(broadcast_view(bias, scores_shape()));
    if (options.dropout == 0) return;
    if (!options.rng) fail("attention", "dropout needs an rng");
    dropout_ = {"attention", options.dropout, *options.rng, scores_shape().numel()};
  }

  /// [batch, queries, heads, dim], the order in which the output projection reads it.
  Value forward(bool is_training, bool is_packed = false) {
    is_training_ = is_training;
    is_packed_ = is_packed;
    const Shape& q = q_->shape();
    const auto out = Value::empty({q[0], q[2], q[1], v_->size(3)});
    log_sum_ = Tensor<Wide<T>, D>::empty(q.with(-1, 2));
    out_ = Saved(out);
    D::attention(problem());
    return out;
  }

  /// dout is shaped like the output, and the rest like q, k and v.
  void backward(const Value& dout, const Value& dq, const Value& dk, const Value& dv, Grad<T, D> dbias) const {
    const bool is_like_out = dout.is_contiguous() && reinterpret_cast<std::uintptr_t>(dout.data()) % 16 == 0;
    const Value grad_output =
        with_dense_heads((has_own_dropout_ && !is_like_out ? copy_as<T>(dout) : dout).transpose(1, 2));
    const Value dscores = dbias ? zeros<T, D>(scores_shape()) : Value{};
    D::attention_backward(problem(), AttentionGradients<T>{heads<const T>(grad_output), heads<T>(dq), heads<T>(dk),
                                                           heads<T>(dv), dbias ? dscores.mutable_data() : nullptr});
    // A masked score's gradient is 0·dout, and dout may be infinite.
    if (dbias) dbias += sum_to(fill_hidden_keys(dscores, options_, 0), dbias.shape());
  }

  AttentionForm<Wide<T>, D> form() const {
    require(!has_own_dropout_, "attention",
            "cuDNN's dropout has no higher derivative; call "
            "cuda::set_attention_kernel(cuda::AttentionKernel::kUnfused)");
    AttentionForm<Wide<T>, D> form{options_, dropout_, k_->size(1)};
    form.options.first_key = *first_key_;
    form.options.end_key = *end_key_;
    return form;
  }

  Operand<T, D> bias_operand(Grad<T, D> dbias) const {
    return {dbias, broadcast_bias_->defined() ? bias : Value{}};
  }
  const Value& q() const { return *q_; }
  const Value& k() const { return *k_; }
  const Value& v() const { return *v_; }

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

  Saved<Index, D> for_each_query(const Tensor<Index, D>& limit) const {
    if (!limit.defined()) return {};
    const Shape shape{q_->size(0), q_->size(2)};
    require_broadcasts_to("attention", limit.shape(), shape);
    return Saved(dense(broadcast_view(limit, shape)));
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
            .dropout = dropout_.mask(),
            .value_dim = v_->size(3),
            .window = smaller(options_.window, q[2] + k[2]),
            .first_key = data_or_null(*first_key_),
            .end_key = data_or_null(*end_key_),
            .softcap = static_cast<Wide<T>>(options_.softcap),
            .is_training = is_training_,
            .has_own_dropout = is_packed_ ? &has_own_dropout_ : nullptr};
  }

  Saved<T, D> q_, k_, v_, broadcast_bias_, out_;
  Saved<Index, D> first_key_, end_key_;
  AttentionOptions<Wide<T>, D> options_;
  Tensor<Wide<T>, D> log_sum_;
  Wide<T> scale_;
  Index diagonal_;
  DropoutDraw<D> dropout_;
  bool is_training_ = false, is_packed_ = false;
  mutable bool has_own_dropout_ = false;
};

}  // namespace detail

/// q is [batch, heads, queries, dim], and k and v are [batch, kv_heads, keys, dim]. Each group of
/// heads / kv_heads query heads shares a key head. v may have another last size, which is then the result's.
template <Floating T, Device D>
Tensor<T, D> attention(const Tensor<T, D>& q, const Tensor<T, D>& k, const Tensor<T, D>& v,
                       const std::type_identity_t<AttentionOptions<T, D>>& options = {}) {
  detail::AttentionCall<T, D> call(q, k, v, options);
  if (detail::is_unfused()) return detail::forward_through<T>(call.form(), q, k, v, call.bias).transpose(1, 2);
  auto out = call.forward(will_record(q, k, v));
  return record("attention", std::move(out), inputs(q, k, v, call.bias),
                differentiable([call](const auto& dout, auto dq, auto dk, auto dv, auto dbias) {
                  using namespace detail;
                  if (creates_graph())
                    return backward_through(call.form(), dout, Operand{dq, call.q()}, Operand{dk, call.k()},
                                            Operand{dv, call.v()}, call.bias_operand(dbias));
                  const auto like = Tensor<T, D>::empty;
                  std::array grads{like(dq.shape()), like(dk.shape()), like(dv.shape())};
                  call.backward(dout, grads[0], grads[1], grads[2], dbias);
                  dq += std::move(grads[0]);
                  dk += std::move(grads[1]);
                  dv += std::move(grads[2]);
                }))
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
  if (detail::is_unfused()) return detail::forward_through<T>(call.form(), qkv, call.bias);
  auto out = call.forward(will_record(qkv), qkv.is_contiguous());
  return record("attention", std::move(out), inputs(qkv, call.bias),
                differentiable([call, kv_heads, qkv = Saved(qkv)](const auto& dout, auto dqkv, auto dbias) {
                  using namespace detail;
                  if (creates_graph())
                    return backward_through(call.form(), dout, Operand{dqkv, *qkv}, call.bias_operand(dbias));
                  const auto grad_qkv = Tensor<T, D>::empty(dqkv.shape());
                  const auto [dq, dk, dv] = unpack_qkv(grad_qkv, kv_heads);
                  call.backward(dout, dq, dk, dv, dbias);
                  dqkv += grad_qkv;
                }));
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
  if (options.softcap > 0) scores = tanh(scores / options.softcap) * options.softcap;
  if (options.bias.defined()) scores = scores + cast<A>(options.bias);
  if (options.mask.defined()) scores = where(options.mask, scores, -kInfinity<A>);
  scores = detail::fill_hidden_keys(scores, options, -kInfinity<float>);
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

namespace detail {

/// x holds q, k and v, or a packed QKV, and then the bias.
template <std::floating_point A, Device D>
Tensor<A, D> compose(const AttentionForm<A, D>& form, const std::vector<Tensor<A, D>>& x) {
  const auto [q, k, v] = x.size() == 2 ? unpack_qkv(x[0], form.kv_heads) : std::array{x[0], x[1], x[2]};
  AttentionOptions<A, D> options = form.options;
  options.bias = x.back();
  const auto weights = composed::attention_weights(q, k, options);
  return composed::mix_values(form.dropout.probability > 0 ? form.dropout.apply(weights) : weights, v)
      .transpose(1, 2);
}

}  // namespace detail
}  // namespace gradus
