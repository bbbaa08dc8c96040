#pragma once

// Gradient accumulation, and Tensor's autograd members.

#include <type_traits>

#include "gradus/autograd/data.hpp"

namespace gradus {
namespace detail {

template <Element T, Device D>
[[gnu::cold, gnu::noinline]] ErasedTensor erased(const Tensor<T, D>& x) {
  static constexpr ElementAccess kAccess{type_name<T>(), sizeof(T), D::allocator, D::upload, D::download};
  if (!x.defined()) return {};
  return {Internals::storage(x), Internals::offset(x), x.shape(), x.strides(), &kAccess, Internals::node(x).get()};
}

/// a + b as an op of the graph. It is defined in record.hpp.
template <Element T, Device D>
[[gnu::cold, gnu::noinline]] Tensor<T, D> recorded_sum(const Tensor<T, D>& a, const Tensor<T, D>& b);

template <Element T, Device D>
class GradNode final : public Node {
 public:
  using Value = Tensor<T, D>;

  GradNode(const char* op_name, const Shape& tensor_shape) : Node(op_name), shape(tensor_shape) {}

  /// The first contribution is stored without a copy, and other nodes may share it unless it `is_exclusive`.
  void add(Value contribution, bool is_exclusive) {
    require(contribution.shape() == shape, autograd_state().running_op,
            "a gradient must have its input's shape; got {} for {}", contribution.shape(), shape);
    if (!gradient.defined()) {
      gradient = std::move(contribution);
      owns_gradient_ = is_exclusive;
    } else if (creates_graph()) {
      gradient = recorded_sum(gradient, contribution);
    } else if (is_writable()) {
      map_into(gradient, Sum{}, gradient, copy_if_overlapping(gradient, contribution));
    } else {
      gradient = map<T>("backward", Sum{}, gradient, contribution);
    }
  }

  /// The gradient as a contiguous tensor that no other node shares; uninitialised if there is none yet.
  const Value& writable() {
    if (!gradient.defined()) {
      gradient = Value::empty(shape);
    } else if (creates_graph()) {
      gradient = gradient.clone();
    } else if (!is_writable()) {
      gradient = copy_as<T>(gradient);
    }
    owns_gradient_ = true;
    return gradient;
  }

  /// Moves the gradient out, unless the node is a leaf or retains it.
  Value take() { return keeps_gradient() ? gradient : std::exchange(gradient, {}); }

  void clear() {
    gradient = previous_gradient_ = {};
    owns_gradient_ = false;
  }

  /// Replaces the gradient by a copy of `values`.
  void set(const Value& values) {
    if (!values.defined()) return clear();
    require(values.shape() == shape, "set_grad", "the gradient must have the tensor's shape; got {} for {}",
            values.shape(), shape);
    Value copy = copy_as<T>(values);
    clear();
    add(std::move(copy), true);
  }

  void begin_pass() override {
    if (!keeps_gradient()) clear();  // A failed pass may have left a partial sum.
    // Hooks and inputs must see only this pass's gradient. A leaf without hooks accumulates directly.
    if (keeps_gradient() && (!is_leaf() || !hooks.empty()) && !previous_gradient_.defined())
      std::swap(previous_gradient_, gradient);
  }

  void finish_pass() override {
    if (gradient.defined()) {
      for (const auto& [id, hook] : std::vector(hooks)) {  // A copy, since a hook may remove itself.
        note_host_event();
        // Other nodes may hold the same gradient, and must not see a change in place.
        if (Value replacement = hook(writable()); replacement.defined()) {
          gradient = {};
          add(std::move(replacement), false);
          writable();
        }
      }
      owns_gradient_ = owns_gradient_ && is_leaf() && hooks.empty();
      if (record) record->propagate(*this);
    }
    if (previous_gradient_.defined() && is_leaf() && gradient.defined()) {  // In place, as for a leaf without hooks
      std::swap(previous_gradient_, gradient);
      owns_gradient_ = true;
    }
    if (previous_gradient_.defined()) add(std::exchange(previous_gradient_, {}), true);
    if (keeps_gradient() && gradient.defined()) writable();  // Clipping scales it in place.
    if (post_accumulate_hook) post_accumulate_hook();
  }

  ErasedTensor accumulated_gradient() const override { return erased(gradient); }

  std::shared_ptr<Node> make_blank() const override { return std::make_shared<GradNode>(op, shape); }

  void swap_gradient(Node& other) override {
    auto& that = static_cast<GradNode&>(other);
    std::swap(gradient, that.gradient);
    std::swap(previous_gradient_, that.previous_gradient_);
    std::swap(owns_gradient_, that.owns_gradient_);
    std::swap(post_accumulate_hook, that.post_accumulate_hook);
  }

  const Shape shape;
  Value gradient;
  std::vector<std::pair<Index, std::function<Value(const Value&)>>> hooks;
  Index next_hook_id = 0;
  std::function<void()> post_accumulate_hook;  // Runs after this pass was added to earlier passes' gradient.

 private:
  bool keeps_gradient() const { return is_leaf() || is_retained; }
  bool is_writable() const { return owns_gradient_ || Internals::is_exclusive(gradient); }

  Value previous_gradient_;
  bool owns_gradient_ = false;
};

}  // namespace detail

/// An input's gradient, as an op's backward sees it. It is false when that input needs none, and then what is added
/// to it is dropped.
template <Element T, Device D = Cpu>
class Grad {
 public:
  Grad(const detail::Record& record, std::size_t input)
      : source_(&record.inputs[input]),
        node_(static_cast<detail::GradNode<T, D>*>(source_->get())),
        frozen_shape_(input < record.frozen_shapes.size() ? &record.frozen_shapes[input] : nullptr) {
    if (node_ != nullptr && node_->is_skipped) frozen_shape_ = &std::exchange(node_, nullptr)->shape;
  }

  explicit operator bool() const { return node_ != nullptr; }

  /// The input's shape. An undefined input has no axes.
  const Shape& shape() const {
    static constexpr Shape kNoAxes;
    if (node_ != nullptr) return node_->shape;
    return frozen_shape_ != nullptr ? *frozen_shape_ : kNoAxes;
  }

  void operator+=(Tensor<T, D> contribution) const {
    if (node_ != nullptr) node_->add(std::move(contribution), false);
  }

  /// As +=, for a contiguous part of a larger tensor that nothing else will read or write.
  void adopt(Tensor<T, D> contribution) const {
    if (node_ != nullptr) node_->add(std::move(contribution), true);
  }

  /// For a kernel that writes every element. Its data is null if the input needs no gradient.
  auto destination() const requires Floating<T> {
    if (node_ == nullptr) return Destination<T>{};
    const bool accumulate = node_->gradient.defined();
    return Destination<T>{node_->writable().mutable_data(), accumulate};
  }

  /// For adding to some elements: the gradient so far, or zeros.
  Tensor<T, D> accumulator() const {
    if (node_ == nullptr) return Tensor<T, D>::empty(shape()).fill_(0);
    return node_->gradient.defined() ? node_->writable() : node_->writable().fill_(0);
  }

 private:
  friend struct detail::Internals;

  const std::shared_ptr<detail::Node>* source_;
  detail::GradNode<T, D>* node_;
  const Shape* frozen_shape_;
};

template <Element T, Device D>
detail::GradNode<T, D>& Tensor<T, D>::node(const char* op) const {
  require(impl().node != nullptr, op,
          "the tensor must need a gradient; got one of shape {} that was made under NoGrad, detached, or computed "
          "from no tensor marked requires_grad()",
          shape());
  return *impl_->node;
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::requires_grad(bool enabled) const requires Floating<T> {
  if (enabled == needs_grad()) return *this;
  require(is_leaf(), "requires_grad", "only a leaf can stop needing a gradient; use detach()");
  std::swap(impl().node, impl().frozen_node);
  if (enabled && !impl_->node) impl_->node = std::make_shared<detail::GradNode<T, D>>(nullptr, shape());
  auto& leaf = enabled ? *impl_->node : *impl_->frozen_node;
  leaf.is_frozen = !enabled;
  leaf.clear();
  return *this;
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::grad() const requires Floating<T> {
  require(node("grad").gradient.defined(), "grad", "no gradient has reached this tensor of shape {}; {}", shape(),
          is_leaf() ? "run backward on a loss that depends on it, or give it one with set_grad"
                    : "call retain_grad() on it before backward");
  const Tensor& gradient = impl_->node->gradient;
  if (gradient.impl_->gradient_of.lock() != impl_->node) gradient.impl_->gradient_of = impl_->node;
  return gradient;
}

template <Element T, Device D>
void Tensor<T, D>::set_grad(const Tensor& gradient) const requires Floating<T> {
  node("set_grad").set(gradient);
}

template <Element T, Device D>
void Tensor<T, D>::zero_grad() const {
  if (needs_grad()) impl_->node->clear();
}

template <Element T, Device D>
Tensor<T, D> Tensor<T, D>::retain_grad() const requires Floating<T> {
  node("retain_grad").is_retained = true;
  return *this;
}

template <Element T, Device D>
template <std::copy_constructible Hook>
Index Tensor<T, D>::register_hook(Hook hook) const requires Floating<T> {
  auto& target = node("register_hook");
  if (target.created_at < detail::autograd_state().rerun_start)
    return target.next_hook_id++;  // The first run added it.
  ++detail::hook_changes();
  target.hooks.emplace_back(target.next_hook_id,
                            [hook = std::move(hook)](const Tensor& gradient) mutable -> Tensor {
                              if constexpr (std::is_void_v<std::invoke_result_t<Hook&, const Tensor&>>) {
                                hook(gradient);
                                return {};
                              } else {
                                return hook(gradient);
                              }
                            });
  return target.next_hook_id++;
}

template <Element T, Device D>
void Tensor<T, D>::remove_hook(Index id) const requires Floating<T> {
  ++detail::hook_changes();
  std::erase_if(node("remove_hook").hooks, [id](const auto& entry) { return entry.first == id; });
}

}  // namespace gradus
