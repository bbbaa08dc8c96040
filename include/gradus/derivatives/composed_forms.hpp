#pragma once

// Compiles the composed form of every fused op, and the backward pass through one, which can be recorded.

#include "gradus/derivatives/pass.hpp"
#include "gradus/derivatives/symbolic.hpp"
#include "gradus/ops/fused/attention.hpp"
#include "gradus/ops/fused/gated.hpp"
#include "gradus/ops/fused/gelu_mlp.hpp"
#include "gradus/ops/fused/grouped_linear.hpp"
#include "gradus/ops/fused/linear_cross_entropy.hpp"
#include "gradus/ops/fused/norm.hpp"
#include "gradus/ops/fused/qk_norm.hpp"
#include "gradus/ops/fused/rope.hpp"
#include "gradus/ops/fused/token_shift.hpp"
#include "gradus/ops/fused/vector_norm.hpp"

namespace gradus {
namespace detail {

template <std::floating_point A, Device D>
struct ComposedForms {
  using Value = Tensor<A, D>;
  using Values = std::vector<Value>;

  /// The form starts from stand-ins that have no history, so that its own backward pass ends there. They are joined
  /// to the real inputs afterwards.
  static void backward_through_function(FunctionRef<const Values&, Value&> function, const Value& dy,
                                        std::span<FormInput<A, D>> inputs) {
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

  template <class Form>
  static void backward(const Form& form, const Value& dy, std::span<FormInput<A, D>> inputs) {
    backward_through_function([&](const Values& x, Value& y) { y = compose(form, x); }, dy, inputs);
  }

  static void elementwise_backward(const ElementwiseForm& form, const Value& dy,
                                   std::span<FormInput<A, D>> inputs) {
    Values arguments{dy};
    for (const auto& input : inputs) arguments.push_back(input.value);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].is_wanted)
        inputs[i].gradient = sum_to(evaluate_formula(form.gradients[i], arguments), inputs[i].value.shape());
    }
  }

  template <class... Form>
  static bool install() {
    composed_backward<ElementwiseForm, A, D> = elementwise_backward;
    ((composed_backward<Form, A, D> = backward<Form>), ...);
    ((composed_forward<Form, A, D> = [](const Form& form, const Values& x) { return compose(form, x); }), ...);
    return true;
  }
};

template <std::floating_point A, Device D>
void install_composed_forms() {
  [[maybe_unused]] static const bool kIsInstalled =
      ComposedForms<A, D>::template install<LinearForm, GroupedLinearForm, GeluMlpForm, NormForm, QkNormForm,
                                            MomentsForm, GatedForm<A, D>, SoftmaxForm, CrossEntropyForm<D>,
                                            AttentionForm<A, D>, LinearCrossEntropyForm<D>, RopeForm,
                                            TokenShiftForm<D>, VarOrNormForm, VectorNormForm>();
}

}  // namespace detail

/// Lets `create_graph` pass through ops of this type and device. `grad` calls it for its outputs and its inputs, so
/// you need it only for a third kind between them. float and bf16 enable each other.
template <Floating T, Device D = Cpu>
void enable_higher_derivatives() {
  detail::install_composed_forms<Wide<T>, D>();
}

}  // namespace gradus
