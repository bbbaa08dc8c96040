#pragma once

// The graph. Each tensor that needs a gradient has a node, where the contributions to that gradient add up.

#include <memory>
#include <string>
#include <vector>

#include "gradus/autograd/observer.hpp"
#include "gradus/core/deferred_delete.hpp"
#include "gradus/tensor/memory.hpp"

namespace gradus::detail {

/// How an op made a tensor: its backward function (PyTorch's grad_fn), and the nodes of its inputs.
struct Record {
  virtual ~Record() = default;
  /// Adds each input's share of the gradient of `output` to that input's node.
  virtual void propagate(Node& output) = 0;

  std::vector<std::shared_ptr<Node>> inputs;    // Null where an input needs no gradient
  std::vector<Shape> frozen_shapes;             // Of those inputs, by position
  std::vector<std::shared_ptr<Node>> captured;  // Other nodes that `propagate` adds to; see recompute.hpp.
  std::unique_ptr<const OpCall> call;           // Null unless an observer saw the op
  bool is_differentiable = false;               // Whether `propagate` can itself be recorded
  Record* next_to_delete = nullptr;
};

/// Deleting a record releases nodes, which delete their records. A long graph must not make that a deep recursion.
using DeleteRecord = DeferredDelete<Record>;

/// A node of any element type and device. It owns the gradient and not the value, so a graph has no cycles.
class Node {
 public:
  explicit Node(const char* op_name) : op(op_name) {}
  virtual ~Node() = default;

  bool is_leaf() const { return op == nullptr; }

  virtual void begin_pass() = 0;
  /// Once every consumer has contributed.
  virtual void finish_pass() = 0;

  virtual ErasedTensor accumulated_gradient() const = 0;         // For observers
  virtual void swap_gradient(std::shared_ptr<Node>& other) = 0;  // For `grad`; a null one is created.

  const char* const op;                          // Null for a leaf
  std::unique_ptr<Record, DeleteRecord> record;  // Null for a leaf, and once backward has freed it
  int consumers = 0;                             // Used only while a graph is being sorted
  const Index created_at = recompute_clock.load(std::memory_order_relaxed);
  std::unique_ptr<const std::string> name;  // Of a module's parameter, for messages
  bool is_frozen = false, is_retained = false, is_skipped = false;
};

template <Element T, Device D>
struct Hooks;

template <Element T, Device D>
class GradNode final : public Node {
 public:
  using Value = Tensor<T, D>;

  GradNode(const char* op_name, const Shape& tensor_shape) : Node(op_name), shape(tensor_shape) {}

  /// gradient += contribution. The first is kept without a copy, so others may share it unless it `is_exclusive`.
  void add(Value contribution, bool is_exclusive) {
    require(contribution.shape() == shape, autograd_state().running_op,
            "a gradient must have its input's shape; got {} for {}", contribution.shape(), shape);
    if (!gradient.defined()) {
      gradient = std::move(contribution);
      owns_gradient_ = is_exclusive;
    } else if (is_writable() && !creates_graph()) {
      map_into(gradient, Sum{}, gradient, copy_if_overlapping(gradient, contribution));
    } else {
      gradient = sum_of_gradients(gradient, contribution);
    }
  }

  /// The gradient as a contiguous tensor that no other node shares; uninitialised if there is none yet.
  const Value& writable() {
    if (!gradient.defined()) {
      gradient = Value::empty(shape);
    } else if (!is_writable() || creates_graph()) {
      gradient = creates_graph() ? gradient.clone() : copy_as<T>(gradient);
    }
    owns_gradient_ = true;
    return gradient;
  }

  /// A leaf keeps its gradient, which grows from pass to pass. Any other node hands its own on.
  Value take() { return keeps_gradient() ? gradient : std::exchange(gradient, {}); }

  void begin_pass() override {
    if (is_retained || hooks.any()) return begin_watched_pass();
    if (!is_leaf()) clear();  // A failed pass may have left a partial sum.
  }

  void finish_pass() override {
    if (is_retained || hooks.any()) return finish_watched_pass();
    if (!gradient.defined()) return;
    if (is_leaf()) writable();  // Clipping scales it in place.
    if (record) record->propagate(*this);
    owns_gradient_ = is_leaf();
  }

  void clear() {
    gradient = hooks.earlier_gradient = {};
    owns_gradient_ = false;
  }

  void replace(const Value& values);
  ErasedTensor accumulated_gradient() const override;
  void swap_gradient(std::shared_ptr<Node>& other) override;

  const Shape shape;
  Value gradient;
  Hooks<T, D> hooks;

 private:
  static Value sum_of_gradients(const Value& a, const Value& b);
  void begin_watched_pass();
  void finish_watched_pass();
  bool keeps_gradient() const { return is_leaf() || is_retained; }
  bool is_writable() const { return owns_gradient_ || Internals::is_exclusive(gradient); }

  bool owns_gradient_ = false;
};

}  // namespace gradus::detail
