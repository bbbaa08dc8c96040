#pragma once

// A backward pass that computes the gradients of some tensors alone, and leaves every stored gradient as it was.

#include <algorithm>
#include <unordered_set>
#include <vector>

#include "gradus/autograd/autograd.hpp"

namespace gradus::detail {

/// Within its scope, a node has no gradient and the given flags, and no record unless it `propagates`.
class BorrowedNode {
 public:
  BorrowedNode(std::shared_ptr<Node> node, bool is_target, bool propagates)
      : node_(std::move(node)), propagates_(propagates) {
    swap();
    node_->is_retained = is_target;
    node_->is_skipped = !is_target && !propagates;
  }
  BorrowedNode(BorrowedNode&&) = default;
  ~BorrowedNode() {
    if (node_) swap();
  }

 private:
  void swap() {
    node_->swap_gradient(stash_);
    std::swap(node_->is_retained, stash_->is_retained);
    std::swap(node_->is_skipped, stash_->is_skipped);
    if (!propagates_) std::swap(node_->record, stash_->record);
  }

  std::shared_ptr<Node> node_, stash_;
  bool propagates_;
};

/// Runs the ops that lie between `root` and the targets, and calls `collect` while the targets have their
/// gradients.
[[gnu::noinline]] inline void run_partial_pass(const std::shared_ptr<Node>& root,
                                               const std::vector<std::shared_ptr<Node>>& targets,
                                               PassOptions options, FunctionRef<> seed, FunctionRef<> collect) {
  std::vector<std::shared_ptr<Node>> order = reverse_topological_order(root);
  std::unordered_set<const Node*> unseen_targets;
  for (const auto& target : targets) unseen_targets.insert(target.get());

  std::vector<BorrowedNode> borrowed;
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    const bool is_target = unseen_targets.erase(node->get()) > 0;
    if (!is_target) require_graph(**node);
    bool propagates = false;
    for_each_dependency(**node, [&](const std::shared_ptr<Node>& input) { propagates |= !input->is_skipped; });
    borrowed.emplace_back(*node, is_target, propagates);
  }
  for (const auto& target : targets) {
    if (unseen_targets.erase(target.get()) > 0) borrowed.emplace_back(target, true, false);
  }
  std::erase_if(order, [](const auto& node) { return node->is_skipped; });
  for (const auto& node : order) require_differentiable(*node, options);
  if (!order.empty()) run_pass(std::move(order), options, seed);
  collect();
}

/// The gradients of Σ outputs·grad_outputs. One that no path leads to is undefined.
template <Floating Out, Device OutDevice, Floating In, Device InDevice>
std::vector<Tensor<In, InDevice>> partial_gradients(const std::vector<Tensor<Out, OutDevice>>& outputs,
                                                    const std::vector<Tensor<Out, OutDevice>>& grad_outputs,
                                                    const std::vector<Tensor<In, InDevice>>& inputs,
                                                    PassOptions options) {
  const auto root = [&] {
    const Unobserved unobserved;
    const GradMode recording(true);
    const auto seed_outputs = [&](const auto& /*unused*/, const auto& grads) {
      for (std::size_t i = 0; i < grads.size(); ++i) grads[i] += grad_outputs[i];
    };
    return Internals::node(
        record_list("grad", Tensor<Out, OutDevice>::empty({}), outputs, differentiable(seed_outputs)));
  }();
  std::vector<Tensor<In, InDevice>> gradients(inputs.size());
  if (!root) return gradients;
  std::vector<std::shared_ptr<Node>> targets(inputs.size());
  std::transform(inputs.begin(), inputs.end(), targets.begin(), [](const auto& x) { return Internals::node(x); });
  run_partial_pass(
      root, targets, options, [&] { root->writable(); },
      [&] {
        std::transform(inputs.begin(), inputs.end(), gradients.begin(),
                       [](const auto& x) { return Internals::node(x)->gradient; });
      });
  return gradients;
}

}  // namespace gradus::detail
