#pragma once

// The backward pass: sorts the graph from the loss to the leaves, and has each node pass its gradient on.

#include "gradus/autograd/backward_scope.hpp"
#include "gradus/core/function_ref.hpp"

namespace gradus {
namespace detail {

/// Nodes that were created before `since` are left out.
inline void for_each_dependency(const Node& node, FunctionRef<const std::shared_ptr<Node>&> visit,
                                Index since = 0) {
  if (!node.record) return;
  for (const auto* sources : {&node.record->captured, &node.record->inputs}) {
    for (const auto& source : *sources) {
      if (source && source->created_at >= since) visit(source);
    }
  }
}

/// `root` and the nodes that it depends on, each after all its consumers.
inline std::vector<std::shared_ptr<Node>> reverse_topological_order(const std::shared_ptr<Node>& root,
                                                                    Index since = 0) {
  std::vector<Node*> unvisited{root.get()};
  const auto count = [&](const std::shared_ptr<Node>& input) {
    if (input->consumers++ == 0) unvisited.push_back(input.get());
  };
  while (!unvisited.empty()) {
    const Node* node = unvisited.back();
    unvisited.pop_back();
    for_each_dependency(*node, count, since);
  }

  std::vector<std::shared_ptr<Node>> order{root};
  const auto release = [&](const std::shared_ptr<Node>& input) {
    if (--input->consumers == 0) order.push_back(input);
  };
  for (std::size_t next = 0; next < order.size(); ++next) for_each_dependency(*order[next], release, since);
  return order;
}

/// `seed` sets the first node's gradient. Saved tensors are freed as the pass goes.
inline void run_pass(std::vector<std::shared_ptr<Node>> order, PassOptions options, FunctionRef<> seed) {
  const BackwardScope scope(options);
  for (const auto& node : order) node->begin_pass();
  seed();
  for (auto& node : order) {
    scope.finish_pass(node);
    if (!options.retain_graph) node->record.reset();
    node.reset();
  }
}

inline void run_backward(const std::shared_ptr<Node>& root, PassOptions options, FunctionRef<> seed,
                         Index since = 0) {
  std::vector<std::shared_ptr<Node>> order = reverse_topological_order(root, since);
  for (const auto& node : order) {
    require_graph(*node);
    require_differentiable(*node, options);
  }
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
