#pragma once

// What a check runs: a function and its input tensors, type-erased.

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "gradus/check/host_values.hpp"
#include "gradus/nn/unowned.hpp"

namespace gradus {
namespace detail {

/// A tensor whose gradient is checked.
struct Variable {
  std::string name;
  ErasedTensor value;
  ErasedTensor live;  // See nn::Parameter.
  nn::Role role;
  /// Drops the gradient, and returns a function that puts it back.
  std::function<std::function<void()>()> stash_gradient;
};

struct Output {
  ErasedTensor value;
  std::function<void(std::span<const double> weights)> backward;
};

template <Floating T, Device D>
Variable as_variable(const std::string& name, const Tensor<T, D>& x) {
  require(x.defined(), "check", "{} must be defined; got a default-constructed tensor", name);
  require(x.is_leaf(), "check", "{} must be a leaf; got the result of an op, so use detach().requires_grad()",
          name);
  const auto stash = [x]() -> std::function<void()> {
    const auto earlier = x.has_grad() ? x.grad() : Tensor<T, D>{};
    x.zero_grad();
    return [x, earlier] {
      x.zero_grad();
      if (earlier.defined()) Internals::node(x)->add(earlier, true);
    };
  };
  return {name, erased(x), {}, nn::Role::kOther, stash};
}

template <Floating T, Device D>
Output as_output(const Tensor<T, D>& y) {
  require(y.defined(), "check", "the function must return a tensor; got a default-constructed one");
  return {erased(y), [y](std::span<const double> weights) {
            std::vector<T> rounded;
            for (const double weight : weights) rounded.push_back(static_cast<T>(static_cast<Wide<T>>(weight)));
            y.backward(Tensor<T, D>::from(y.shape(), rounded));
          }};
}

/// Returns a function that brings x back to its present values.
template <Element T, Device D>
std::function<void()> rewinder(const Tensor<T, D>& x) {
  return [x = x.detach(), values = copy_as<T>(x), version = x.version()]() mutable {
    if (x.version() != version) version = x.copy_(values).version();
  };
}

/// Returns a function that brings a module's buffers, such as dropout's counters, back to their present values.
template <std::floating_point P, Device D>
std::function<void()> buffer_rewinder(const nn::ModuleOf<P, D>& module) {
  const nn::State<P, D> state = module.state();
  std::vector<std::function<void()>> all;
  for (std::size_t i = module.parameters().size(); i < state.size(); ++i)
    all.push_back(std::visit([](const auto& x) { return rewinder(x); }, state[i].value));
  return [all] {
    for (const auto& rewind : all) rewind();
  };
}

}  // namespace detail

namespace check {

/// What a check examines: a function without arguments that returns a tensor, and the tensors that it reads.
/// A check leaves their values and gradients as it found them.
class Subject {
 public:
  /// The tensors are called "input 0", "input 1" and so on.
  template <std::invocable Function, Floating T, Device D>
  Subject(Function function, const std::vector<Tensor<T, D>>& tensors) : function_(erase(std::move(function))) {
    for (const auto& x : tensors)
      variables_.push_back(detail::as_variable(fmt::format("input {}", variables_.size()), x));
  }

  template <std::invocable Function, Floating T, Device D>
  Subject(Function function, std::initializer_list<Tensor<T, D>> tensors)
      : Subject(std::move(function), std::vector(tensors)) {}

  template <std::invocable Function, std::floating_point P, Device D>
  Subject(Function function, const nn::Parameters<P, D>& parameters) : function_(erase(std::move(function))) {
    for (const auto& parameter : parameters) {
      variables_.push_back(detail::as_variable(parameter.name, parameter.value));
      variables_.back().live = detail::erased(parameter.live);
      variables_.back().role = parameter.role;
    }
  }

  /// Every call of the function finds the module's buffers as they are now, so dropout drops the same elements.
  template <std::invocable Function, std::floating_point P, Device D>
  Subject(Function function, const nn::ModuleOf<P, D>& module) : Subject(std::move(function), module.parameters()) {
    rewind_ = detail::buffer_rewinder(module);
    owned_leaves_ = [module] { return detail::OwnedLeaves(module); };
  }

  const std::vector<detail::Variable>& variables() const { return variables_; }

  detail::Output run() const {
    rewind();
    return function_();
  }

  void rewind() const { rewind_(); }

  /// The trainable tensors that the function reads and the module lacks. There are none without a module.
  std::vector<detail::UnownedLeaf> unowned_leaves() const {
    if (!owned_leaves_) return {};
    const GradMode recording(true);
    const detail::OwnedLeaves owned = owned_leaves_();
    return owned.others_below(run().value.node);
  }

 private:
  template <std::invocable Function>
  static std::function<detail::Output()> erase(Function function) {
    return [function = std::move(function)]() mutable { return detail::as_output(function()); };
  }

  std::function<detail::Output()> function_;
  std::function<void()> rewind_ = [] {};
  std::function<detail::OwnedLeaves()> owned_leaves_;
  std::vector<detail::Variable> variables_;
};

}  // namespace check

namespace detail {

/// One forward and one backward pass of a subject, from zero gradients. The destructor restores the gradients and
/// buffers.
class Pass {
 public:
  /// One that `accumulates` adds to the gradients of an enclosing pass.
  explicit Pass(const check::Subject& subject, bool accumulates = false)
      : subject_(subject), output_(subject.run()) {
    for (const Variable& variable : subject.variables()) {
      if (!accumulates) restore_.push_back(variable.stash_gradient());
    }
    // Equal weights would hide every gradient that sums to zero. These are exact in bf16.
    Rng rng = Rng{}.stream("weights");
    weights.resize(static_cast<std::size_t>(output_.value.shape.numel()), 1);
    if (weights.size() == 1) return;
    for (double& weight : weights)
      weight = static_cast<double>(64 + rng.below(64)) / (rng.below(2) == 0 ? 64 : -64);
  }
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass() {
    for (auto undo = restore_.rbegin(); undo != restore_.rend(); ++undo) (*undo)();
    subject_.rewind();
  }

  const ErasedTensor& output() const { return output_.value; }

  /// Each variable's gradient of Σ weights·output.
  std::vector<HostValues> backward() const {
    if (output_.value.node != nullptr) output_.backward(weights);
    std::vector<HostValues> gradients;
    for (const Variable& variable : subject_.variables()) {
      const Node* node = variable.value.node;
      gradients.push_back(node == nullptr ? HostValues{} : read_values(node->accumulated_gradient()));
    }
    return gradients;
  }

  HostValues weights;

 private:
  const check::Subject& subject_;
  GradMode recording_{true};
  Output output_;
  std::vector<std::function<void()>> restore_;
};

}  // namespace detail
}  // namespace gradus
