#pragma once

// The thread's state during a backward pass, and the checks before one.

#include "gradus/autograd/observe.hpp"

namespace gradus::detail {

struct PassOptions {
  bool retain_graph = false, create_graph = false;
};

inline void require_graph(const Node& node) {
  if (node.is_leaf() || node.record) return;
  fail(node.op, "an earlier backward freed this op's graph; run the forward pass again, or set retain_graph");
}

inline void require_differentiable(const Node& node, PassOptions options) {
  if (!options.create_graph || !node.record || node.record->is_differentiable) return;
  fail(node.op,
       "this op cannot be differentiated again, so create_graph cannot pass through it; write its backward with "
       "tensor ops, and wrap that in `differentiable`");
}

/// Within its scope, ops are neither observed nor, without `create_graph`, recorded.
class BackwardScope {
 public:
  explicit BackwardScope(PassOptions options)
      : state_(autograd_state(), {.recording = options.create_graph,
                                  .retain_graph = options.retain_graph,
                                  .create_graph = options.create_graph}) {}

  /// node->finish_pass(), under the node's name and before the observer of the forward pass.
  void finish_pass(const std::shared_ptr<Node>& node) const {
    autograd_state().running_op = node->is_leaf() ? "backward" : node->op;
    autograd_state().running_node = &node;
    if (observer_ != nullptr) return finish_observed_pass(*node, *observer_);
    node->finish_pass();
  }

 private:
  Observer* observer_ = autograd_state().observer;
  ScopedValue<AutogradState> state_;
  ScopedValue<bool> is_in_backward_{is_in_backward(), true};
};

}  // namespace gradus::detail
