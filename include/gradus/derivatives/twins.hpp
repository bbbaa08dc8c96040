#pragma once

// The twins of the fused ops: `compose` computes each op again from basic ops, whose backward can be recorded.

#include "gradus/derivatives/pass.hpp"
#include "gradus/derivatives/symbolic.hpp"
#include "gradus/ops/attention.hpp"
#include "gradus/ops/gated.hpp"
#include "gradus/ops/gelu_mlp.hpp"
#include "gradus/ops/grouped_linear.hpp"
#include "gradus/ops/linear_cross_entropy.hpp"
#include "gradus/ops/norm.hpp"
#include "gradus/ops/qk_norm.hpp"
#include "gradus/ops/vector_norm.hpp"

namespace gradus {
namespace detail {

template <std::floating_point A, Device D>
struct Twins {
  using Value = Tensor<A, D>;
  using Values = std::vector<Value>;

  static Value compose(const LinearTwin& /*twin*/, const Values& x) {
    return composed::linear(x[0], x[1], x[2], x[3]);
  }

  static Value compose(const GroupedLinearTwin& twin, const Values& x) {
    return composed::grouped_linear(x[0], x[1], twin.sizes);
  }

  static Value compose(const GeluMlpTwin& /*twin*/, const Values& x) {
    return composed::linear(gelu_tanh(composed::linear(x[0], x[1], x[2])), x[3], x[4], x[5]);
  }

  static Value compose(const NormTwin& twin, const Values& x) {
    return twin.centres ? composed::layer_norm(x[0], x[1], x[2], twin.eps)
                        : composed::rms_norm(x[0], x[1], twin.eps);
  }

  static Value compose(const QkNormTwin& twin, const Values& x) {
    return composed::qk_norm(x[0], twin.kv_heads, x[1], x[2], twin.eps);
  }

  static Value compose(const MomentsTwin& twin, const Values& x) {
    return composed::mean_and_deviation(x[0], twin.eps);
  }

  static Value compose(const GatedTwin<A, D>& twin, const Values& x) {
    const Index hidden = x[0].size(-1) / 2;
    const Value units = twin.activation(x[0].slice(-1, 0, hidden)) * x[0].slice(-1, hidden, 2 * hidden);
    return x[1].defined() ? combine_branches(units, x[1], x[2], twin.combine) : units;
  }

  /// x has the result's values. Log-probabilities are logits too, and probabilities are e^logits.
  static Value compose(const SoftmaxTwin& twin, const Values& x) {
    if (twin.is_log) return x[0] - log(sum(exp(x[0]), -1, true));
    const Value weights = x[0].detach() * exp(x[0] - x[0].detach());
    return weights / sum(weights, -1, true);
  }

  static Value compose(const CrossEntropyTwin<D>& twin, const Values& x) {
    if (twin.classes < 0) return composed::cross_entropy(x[0], twin.targets, twin.options);
    return composed::linear_cross_entropy(x[0], x[1], twin.targets, twin.options, twin.classes);
  }

  /// x holds q, k and v, or a packed QKV, and then the bias.
  static Value compose(const AttentionTwin<A, D>& twin, const Values& x) {
    const auto [q, k, v] = x.size() == 2 ? unpack_qkv(x[0], twin.kv_heads) : std::array{x[0], x[1], x[2]};
    AttentionOptions<A, D> options = twin.options;
    options.bias = x.back();
    const Value weights = composed::attention_weights(q, k, options);
    return composed::mix_values(twin.dropout.probability > 0 ? twin.dropout.apply(weights) : weights, v)
        .transpose(1, 2);
  }

  static Value compose(const VarOrNormTwin& twin, const Values& x) {
    const Shape& kept = twin.reduction.kept;
    const Value d = twin.kind == Statistic::kNorm
                        ? x[0]
                        : x[0] - sum_to(x[0], kept) * (1 / static_cast<double>(twin.reduction.count));
    const Value mean_square = sum_to(d * d, kept).reshape(twin.reduction.result) * (1 / twin.divisor);
    return twin.kind == Statistic::kVariance ? mean_square : power_or_zero(mean_square, 0.5);
  }

  static Value compose(const VectorNormTwin& twin, const Values& x) {
    const Value sums = sum_to(power_or_zero(abs(x[0]), twin.p), twin.reduction.kept);
    return power_or_zero(sums, 1 / twin.p).reshape(twin.reduction.result);
  }

  /// Where x is 0 so is the gradient, as in the fused norms.
  static Value power_or_zero(const Value& x, double exponent) {
    const auto is_zero = x == 0;
    return where(is_zero, 0, pow(where(is_zero, 1, x), exponent));
  }

  /// The twin starts from stand-ins that have no history, so that its own backward pass ends there. They are joined
  /// to the real inputs afterwards.
  static void backward_through_function(FunctionRef<const Values&, Value&> function, const Value& dy,
                                        std::span<TwinInput<A, D>> inputs) {
    const char* const op = autograd_state().running_op;
    Values stand_ins, wanted;
    for (const auto& input : inputs) {
      stand_ins.push_back(input.value);
      if (!input.value.needs_grad()) continue;
      stand_ins.back() = record(op, input.value.detach(), gradus::inputs(input.value),
                                differentiable([](const auto& d, auto dx) { dx += d; }));
      Internals::node(stand_ins.back())->record->inputs[0] = nullptr;
      if (input.is_wanted) wanted.push_back(stand_ins.back());
    }
    Value y;
    function(stand_ins, y);
    const Values gradients =
        partial_gradients(Values{y}, {dy}, wanted, {.retain_graph = true, .create_graph = true});
    auto gradient = gradients.begin();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].value.needs_grad()) continue;
      Internals::node(stand_ins[i])->record->inputs[0] = Internals::node(inputs[i].value);
      if (inputs[i].is_wanted) inputs[i].gradient = *gradient++;
    }
  }

  template <class Twin>
  static void backward(const Twin& twin, const Value& dy, std::span<TwinInput<A, D>> inputs) {
    backward_through_function([&](const Values& x, Value& y) { y = compose(twin, x); }, dy, inputs);
  }

  static void elementwise_backward(const ElementwiseTwin& twin, const Value& dy,
                                   std::span<TwinInput<A, D>> inputs) {
    Values arguments{dy};
    for (const auto& input : inputs) arguments.push_back(input.value);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].is_wanted)
        inputs[i].gradient = sum_to(evaluate_formula(twin.gradients[i], arguments), inputs[i].value.shape());
    }
  }

  template <class... Twin>
  static bool install() {
    twin_backward<ElementwiseTwin, A, D> = elementwise_backward;
    ((twin_backward<Twin, A, D> = backward<Twin>), ...);
    return true;
  }
};

template <std::floating_point A, Device D>
void install_twins() {
  [[maybe_unused]] static const bool kIsInstalled =
      Twins<A, D>::template install<LinearTwin, GroupedLinearTwin, GeluMlpTwin, NormTwin, QkNormTwin, MomentsTwin,
                                    GatedTwin<A, D>, SoftmaxTwin, CrossEntropyTwin<D>, AttentionTwin<A, D>,
                                    VarOrNormTwin, VectorNormTwin>();
}

}  // namespace detail

/// Lets `create_graph` pass through ops of this type and device. `grad` calls it for its outputs and its inputs, so
/// you need it only for a third kind between them. float and bf16 enable each other.
template <Floating T, Device D = Cpu>
void enable_higher_derivatives() {
  detail::install_twins<Wide<T>, D>();
}

}  // namespace gradus
