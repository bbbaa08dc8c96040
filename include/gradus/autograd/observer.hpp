#pragma once

// Forward and backward hooks on every op, for the checks and the profiler. Without an observer, they cost an op one
// branch.

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gradus/autograd/grad_mode.hpp"
#include "gradus/core/shape.hpp"
#include "gradus/core/storage.hpp"

namespace gradus {
namespace detail {

class Node;

/// An element type and a device, type-erased.
struct ElementAccess {
  const char* type;  // As type_name gives it
  Index bytes;
  CachingAllocator& (*allocator)();
  void (*upload)(void*, const void*, Index);
  void (*download)(void*, const void*, Index);
};

/// A tensor of any type on any device.
struct ErasedTensor {
  std::shared_ptr<Storage> storage{};
  Index offset = 0;
  Shape shape{};
  Strides strides{};
  const ElementAccess* access = nullptr;
  Node* node = nullptr;  // Null if it needs no gradient.

  bool defined() const { return storage != nullptr; }
};

/// One call of an op.
struct OpCall {
  const char* op;
  std::string module;
  std::vector<Shape> input_shapes;
  Shape result_shape;
  Index number;  // How many calls its observer saw before it
};

/// Observes this thread's ops within its scope, in place of any outer observer. Ops inside a backward function are
/// not observed.
class Observer {
 public:
  Observer() : previous_(std::exchange(autograd_state().observer, this)) {}
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() { autograd_state().observer = previous_; }

  /// After each op with a floating result, recorded or not. Giving `result` another storage replaces its values.
  virtual void after_forward(const OpCall& /*call*/, std::span<const ErasedTensor> /*inputs*/,
                             ErasedTensor& /*result*/) {}

  /// After `item` or `at` has read a double out of `source`. It may replace the value.
  virtual void after_read(const std::shared_ptr<Storage>& /*source*/, double& /*value*/) {}

  /// Around the backward function of each op that was observed in forward.
  virtual void before_backward(const OpCall& /*call*/, const Node& /*node*/) {}
  virtual void after_backward(const OpCall& /*call*/, const Node& /*node*/) {}

  std::string module;  // The dotted path of the running module
  Index calls = 0;

 private:
  Observer* previous_;
};

/// Suspends the observer within its scope, so that a composite op appears as one op.
struct Unobserved : private ScopedValue<Observer*> {
  [[nodiscard]] Unobserved() : ScopedValue(autograd_state().observer, nullptr) {}
};

}  // namespace detail

/// Within its scope, checks report ops as belonging to `name`, below the enclosing scopes: "layers.0.mlp".
class ModuleScope {
 public:
  [[nodiscard]] explicit ModuleScope(std::string_view name) : observer_(detail::autograd_state().observer) {
    if (observer_ != nullptr) enter(name);
  }
  ModuleScope(const ModuleScope&) = delete;
  ModuleScope& operator=(const ModuleScope&) = delete;
  ~ModuleScope() {
    if (observer_ != nullptr) observer_->module.resize(outer_length_);
  }

 private:
  [[gnu::cold, gnu::noinline]] void enter(std::string_view name) {
    outer_length_ = observer_->module.size();
    observer_->module.append(outer_length_ > 0 && !name.empty() ? "." : "").append(name);
  }

  detail::Observer* observer_;
  std::size_t outer_length_ = 0;
};

}  // namespace gradus
