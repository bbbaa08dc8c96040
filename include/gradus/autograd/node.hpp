#pragma once

// The autograd graph, and its topological sort.

#include <memory>
#include <vector>

#include "gradus/autograd/observer.hpp"
#include "gradus/core/error.hpp"

namespace gradus::detail {

/// An op's backward function (PyTorch's grad_fn), and the nodes of its inputs.
struct Record {
  Record() = default;
  Record(const Record&) = delete;
  Record& operator=(const Record&) = delete;
  virtual ~Record() = default;

  /// Propagates the gradient of `output` to the inputs.
  virtual void propagate(class Node& output) = 0;

  std::vector<std::shared_ptr<Node>> inputs;    // Null where an input needs no gradient.
  std::vector<Shape> frozen_shapes;             // Of those inputs, by position
  std::vector<std::shared_ptr<Node>> captured;  // Other nodes that `propagate` adds to; see recompute.hpp.
  std::unique_ptr<const OpCall> call;           // Null unless an observer saw the op.
  bool is_differentiable = false;               // Whether `propagate` can be recorded; see `differentiable`.
  Record* next_to_delete = nullptr;
};

/// Deleting a record releases nodes, which delete their records. Queueing them turns that recursion into a loop.
struct DeleteRecord {
  void operator()(Record* record) const {
    thread_local Record* queue = nullptr;
    thread_local bool draining = false;
    record->next_to_delete = std::exchange(queue, record);
    if (std::exchange(draining, true)) return;
    while (queue != nullptr) delete std::exchange(queue, queue->next_to_delete);
    draining = false;
  }
};

/// A tensor's place in the graph, whatever its element type and device. It owns the gradient and not the value,
/// so a graph has no cycles.
class Node {
 public:
  explicit Node(const char* op_name) : op(op_name) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node() = default;

  bool is_leaf() const { return op == nullptr; }

  /// Before a backward pass: saves or clears the gradient of earlier passes.
  virtual void begin_pass() = 0;
  /// Once every consumer has contributed: runs the hooks, propagates, and keeps or drops the gradient.
  virtual void finish_pass() = 0;
  /// For observers. Undefined if nothing has arrived.
  virtual ErasedTensor accumulated_gradient() const = 0;
  /// `grad` leaves gradients untouched by moving them to a blank node, and back.
  virtual std::shared_ptr<Node> make_blank() const = 0;
  virtual void swap_gradient(Node& other) = 0;

  const char* const op;                          // Null for a leaf.
  std::unique_ptr<Record, DeleteRecord> record;  // Null for a leaf, and once backward has freed it.
  const Index created_at = recompute_clock.load(std::memory_order_relaxed);
  std::unique_ptr<const std::string> name;  // Of a module's parameter, for messages
  bool is_frozen = false;                   // A leaf whose tensor has stopped needing a gradient
  bool is_retained = false;
  bool is_skipped = false;  // The running `grad` does not need its gradient.
  int consumers = 0;        // Used only while a graph is being sorted.
};

template <std::invocable<std::shared_ptr<Node>> Visit>
void for_each_dependency(const Node& node, Visit visit) {
  if (!node.record) return;
  for (const auto& source : node.record->captured) visit(source);
  for (const auto& source : node.record->inputs) {
    if (source) visit(source);
  }
}

/// `root` and the nodes that it depends on, each after all its consumers. Nodes created before `since` are left
/// out.
inline std::vector<std::shared_ptr<Node>> reverse_topological_order(const std::shared_ptr<Node>& root,
                                                                    Index since = 0) {
  const auto for_each_input = [since](const Node& node, auto visit) {
    for_each_dependency(node, [&](const std::shared_ptr<Node>& input) {
      if (input->created_at >= since) visit(input);
    });
  };
  std::vector<Node*> unvisited{root.get()};
  while (!unvisited.empty()) {
    const Node* node = unvisited.back();
    unvisited.pop_back();
    for_each_input(*node, [&](const auto& input) {
      if (input->consumers++ == 0) unvisited.push_back(input.get());
    });
  }
  std::vector<std::shared_ptr<Node>> order{root};
  for (std::size_t next = 0; next < order.size(); ++next) {
    for_each_input(*order[next], [&](const auto& input) {
      if (--input->consumers == 0) order.push_back(input);
    });
  }
  return order;
}

}  // namespace gradus::detail
