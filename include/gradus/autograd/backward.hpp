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

struct PassOptions {
  bool retain_graph = false, create_graph = false;
};

inline void require_graph(const Node& node) {
  if (node.is_leaf() || node.record) return;
  fail(node.op, "an earlier backward freed this op's graph; run the forward pass again, or set retain_graph");
}

/// Reverse-mode differentiation over nodes in reverse topological order. `seed` sets the first one's gradient.
inline void run_pass(std::vector<std::shared_ptr<Node>> order, PassOptions options, FunctionRef<> seed) {
  for (const auto& node : order) {
    if (!options.create_graph || !node->record || node->record->is_differentiable) continue;
    fail(node->op,
         "this op cannot be differentiated again, so create_graph cannot pass through it; write its backward with "
         "tensor ops, and wrap that in `differentiable`");
  }

  struct Restore {
    AutogradState before = autograd_state();
    ~Restore() { autograd_state() = before; }
  } const restore;
  autograd_state() = {.recording = options.create_graph,
                      .retain_graph = options.retain_graph,
                      .create_graph = options.create_graph,
                      .is_in_backward = true};

  for (const auto& node : order) node->begin_pass();
  seed();
  for (auto& node : order) {
    autograd_state().running_op = node->is_leaf() ? "backward" : node->op;
    autograd_state().running_node = &node;
    if (restore.before.observer == nullptr) {
      node->finish_pass();
    } else {
      finish_observed_pass(*node, *restore.before.observer);
    }
    if (!options.retain_graph) node->record.reset();
    node.reset();
  }
}

/// A pass over all that `root` depends on. Nodes created before `since` receive gradients, but an enclosing pass
/// propagates them.
inline void run_backward(const std::shared_ptr<Node>& root, PassOptions options, FunctionRef<> seed,
                         Index since = 0) {
  std::vector<std::shared_ptr<Node>> order = reverse_topological_order(root, since);
  for (const auto& node : order) require_graph(*node);
  run_pass(std::move(order), options, seed);
}

}  // namespace detail

template <Element T, Device D>
void Tensor<T, D>::backward(BackwardOptions options) const requires Floating<T> {
  require(numel() == 1, "backward", "without a gradient, the tensor must have one element; got {}", shape());
  auto& root = node("backward");
  detail::run_backward(impl_->node, {options.retain_graph}, [&] { root.add(empty(shape()).fill_(1), false); });
}

template <Element T, Device D>
void Tensor<T, D>::backward(const Tensor& gradient, BackwardOptions options) const requires Floating<T> {
  auto& root = node("backward");
  require(gradient.shape() == shape(), "backward", "the gradient must have the tensor's shape; got {} for {}",
          gradient.shape(), shape());
  // If it has other handles, it may be a gradient that this pass adds to.
  auto seed = detail::Internals::is_exclusive(gradient) ? gradient.detach() : detail::copy_as<T>(gradient);
  detail::run_backward(impl_->node, {options.retain_graph}, [&] { root.add(std::move(seed), false); });
}

}  // namespace gradus
