#pragma once

// Activation checkpointing. One node stands for a whole function, with x and all captured tensors as its inputs.
// Backward reruns the function and accumulates into those inputs, and the enclosing pass continues from them.

#include <functional>
#include <memory>
#include <vector>

#include "gradus/autograd/fingerprint.hpp"
#include "gradus/autograd/rerun.hpp"

namespace gradus {
namespace detail {

/// A function's result, and a second, one-element result that may be undefined.
template <Floating T, Device D>
struct WithExtra {
  Tensor<T, D> value;
  Tensor<Wide<T>, D> extra;

  /// A node that consumes both and sends them these gradients, where defined. Null if neither needs one.
  std::shared_ptr<Node> root(const Tensor<T, D>& dvalue = {}, const Tensor<Wide<T>, D>& dextra = {}) const {
    const Unobserved scope;
    const GradMode recording(true);
    const auto joint = record("recompute", Tensor<T, D>::empty({}), inputs(value, extra),
                              differentiable([=](const auto& /*unused*/, auto value_grad, auto extra_grad) {
                                if (dvalue.defined()) value_grad += dvalue;
                                if (dextra.defined()) extra_grad += dextra;
                              }));
    return Internals::node(joint);
  }

  /// Backward through the nodes made since `since`.
  void backward(const Tensor<T, D>& dvalue, const Tensor<Wide<T>, D>& dextra, bool retain_graph,
                Index since) const {
    const auto joint = root(dvalue, dextra);
    if (joint)
      run_backward(
          joint, {retain_graph || creates_graph(), creates_graph()},
          [&] { static_cast<GradNode<T, D>&>(*joint).writable(); }, since);
  }
};

template <Floating T, Device D>
class Recomputation {
 public:
  using Value = Tensor<T, D>;
  using Result = WithExtra<T, D>;
  using Function = std::function<Result(const Value&)>;

  /// The first run also builds a graph, so that it takes the same path as the second. That graph is freed with
  /// `first`.
  Recomputation(const Function& function, const Value& x, const std::vector<Tensor<Index, D>>& counters,
                Result& first)
      : function_(function),
        x_(x),
        x_node_(Internals::node(x).get()),
        first_run_([&] {
          for (const auto& counter : counters) note_counter(counter);
          first = function(x);
        }),
        value_(first.value),
        extra_(first.extra) {
    if (first.value.needs_grad()) captured = captured_nodes(first.root(), first_run_.start());
  }

  void backward(const Value& dy, Grad<T, D> dx) {
    // Accumulate x's gradient in a separate node, and add it to x as one term. A recorded pass must lead back to x.
    const Value input = creates_graph() ? *x_ : x_->detach();
    std::shared_ptr<GradNode<T, D>> input_node;
    if (x_node_ != nullptr && !creates_graph()) {
      input_node = std::make_shared<GradNode<T, D>>("recompute", input.shape());
      Internals::node(input) = input_node;
    }

    const GradMode recording(true);
    const Index hooks_before = hook_changes();
    Result second;
    const Index start = first_run_.repeat([&] { second = function_(input); });
    value_.require_same(Fingerprint<D>(second.value), "recompute", kNotDeterministic);
    extra_.require_same(Fingerprint<D>(second.extra), "recompute", kNotDeterministic);
    require_same_nodes(second.root(), input_node.get(), start);
    // A later pass would reach such a hook through both runs, and give it part of its gradient each time.
    const bool has_hooks = hook_changes() != hooks_before;
    require(!has_hooks || !creates_graph(), "recompute",
            "a function that registers hooks has no second derivative");

    // The extra result has a pass of its own, unless the function has hooks, which must see whole gradients.
    auto dextra = std::exchange(extra_gradient, {});
    if (dextra.defined() && !has_hooks)
      Result{{}, second.extra}.backward({}, std::exchange(dextra, {}), true, start);
    Result{second.value, dextra.defined() ? second.extra : dextra}.backward(dy, dextra, false, start);
    if (input_node && input_node->gradient.defined()) dx += input_node->take();
  }

  std::vector<std::shared_ptr<Node>> captured;
  Tensor<Wide<T>, D> extra_gradient;

 private:
  void require_same_nodes(const std::shared_ptr<Node>& root, const Node* input_node, Index start) const {
    std::vector<const Node*> first, second;
    for (const auto& node : captured) first.push_back(node.get());
    if (root) {
      for (const auto& node : captured_nodes(root, start))
        second.push_back(node.get() == input_node ? x_node_ : node.get());
    }
    first_run_.require_same_nodes(std::move(first), std::move(second), start);
  }

  Function function_;
  Saved<T, D> x_;
  const Node* x_node_;
  FirstRun first_run_;
  Fingerprint<D> value_, extra_;
};

template <Floating T, Device D>
WithExtra<T, D> recompute_with_extra(const std::function<WithExtra<T, D>(const Tensor<T, D>&)>& function,
                                     const Tensor<T, D>& x, const std::vector<Tensor<Index, D>>& counters) {
  if (!is_grad_enabled()) return function(x);
  WithExtra<T, D> first;
  const auto state = std::make_shared<Recomputation<T, D>>(function, x, counters, first);
  if (!first.value.needs_grad()) return first;

  // What the function captured needs its gradients even when x needs none.
  const auto anchor = x.needs_grad() ? x : x.detach().requires_grad();
  const auto y = record("recompute", first.value.detach(), inputs(anchor),
                        differentiable([state](const auto& dy, auto dx) { state->backward(dy, dx); }));
  Internals::node(y)->record->captured = state->captured;
  if (!first.extra.needs_grad()) return {y, first.extra};
  // As a consumer of y, this runs before y's backward.
  return {y,
          record("recompute", first.extra.detach(), inputs(y), differentiable([state](const auto& dextra, auto dy) {
                   state->extra_gradient = dextra;
                   dy.accumulator();  // So that y's backward runs, even if nothing else uses y
                 }))};
}

}  // namespace detail

/// function(x), keeping only x: backward runs the function again. It is PyTorch's `checkpoint`. The function may
/// capture any tensor and draw from any Rng or DeviceRng, and must otherwise do the same each time: backward throws
/// if it does not. `counters` are rewound too, for a function that advances counters of its own.
template <Floating T, Device D, std::invocable<Tensor<T, D>> Function>
Tensor<T, D> recompute(Function function, const Tensor<T, D>& x,
                       const std::vector<Tensor<Index, D>>& counters = {}) {
  const auto without_extra = [function](const Tensor<T, D>& input) {
    return detail::WithExtra<T, D>{function(input), {}};
  };
  return detail::recompute_with_extra<T, D>(without_extra, x, counters).value;
}

}  // namespace gradus
