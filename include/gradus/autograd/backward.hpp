#pragma once

// The backward pass: visits the graph from the loss to the leaves, and has each node pass its gradient on.

#include "gradus/autograd/gradient.hpp"
#include "gradus/core/function_ref.hpp"

namespace gradus {
namespace detail {

[[gnu::cold, gnu::noinline]] inline void finish_observed_pass(Node& node, Observer& observer) {
  const OpCall* call = node.record ? node.record->call.get() : nullptr;
  if (call != nullptr) observer.before_backward(*call, node);
  node.finish_pass();
  if (call != nullptr) observer.after_backward(*call, node);
}

/// Reverse-mode differentiation. `seed` sets the root's gradient. Nodes created before `since` receive gradients,
/// but an enclosing pass propagates them.
inline void run_backward(const std::shared_ptr<Node>& root, bool retain_graph, FunctionRef<> seed,
                         Index since = 0) {
  std::vector<std::shared_ptr<Node>> order = reverse_topological_order(root, since);
  for (const auto& node : order) {
    if (node->is_leaf() || node->record) continue;
    fail(node->op, "an earlier backward freed this op's graph; run the forward pass again, or set retain_graph");
  }

  struct Restore {
    AutogradState before = autograd_state();
    ~Restore() { autograd_state() = before; }
  } const restore;
  autograd_state() = {.recording = false, .retain_graph = retain_graph, .is_in_backward = true};

  for (const auto& node : order) node->begin_pass();
  seed();
  for (auto& node : order) {
    autograd_state().running_op = node->is_leaf() ? "backward" : node->op;
    if (restore.before.observer == nullptr) {
      node->finish_pass();
    } else {
      finish_observed_pass(*node, *restore.before.observer);
    }
    if (!retain_graph) node->record.reset();
    node.reset();
  }
}

}  // namespace detail

template <Element T, Device D>
void Tensor<T, D>::backward(BackwardOptions options) const requires Floating<T> {
  require(numel() == 1, "backward", "without a gradient, the tensor must have one element; got {}", shape());
  auto& root = node("backward");
  detail::run_backward(impl_->node, options.retain_graph, [&] { root.add(empty(shape()).fill_(1), false); });
}

template <Element T, Device D>
void Tensor<T, D>::backward(const Tensor& gradient, BackwardOptions options) const requires Floating<T> {
  auto& root = node("backward");
  require(gradient.shape() == shape(), "backward", "the gradient must have the tensor's shape; got {} for {}",
          gradient.shape(), shape());
  auto seed = detail::copy_as<T>(gradient);  // It may be a gradient that this pass adds to.
  detail::run_backward(impl_->node, options.retain_graph, [&] { root.add(std::move(seed), false); });
}

}  // namespace gradus
