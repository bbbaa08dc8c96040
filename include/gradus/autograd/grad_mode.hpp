#pragma once

// The thread-local state of autograd, and the scopes that enable and disable gradients.

#include <memory>
#include <utility>

#include "gradus/core/config.hpp"

namespace gradus {
namespace detail {

class Node;
class Observer;

struct AutogradState {
  bool recording = true;
  const char* running_op = "backward";  // The op whose gradient is being computed, for messages.
  bool retain_graph = false;            // backward's retain_graph
  bool create_graph = false;            // The backward pass is itself being recorded.
  const std::shared_ptr<Node>* running_node = nullptr;
  bool is_unfused = false;  // Fused ops run as their composed forms.
  Index rerun_start = 0;    // The recompute clock at the start of a rerun; 0 outside one
  Observer* observer = nullptr;
};

inline AutogradState& autograd_state() {
  thread_local AutogradState state;
  return state;
}

inline bool creates_graph() { return autograd_state().create_graph; }
inline bool is_unfused() { return autograd_state().is_unfused; }

/// Sets a variable within its scope.
template <class Value>
class ScopedValue {
 public:
  [[nodiscard]] ScopedValue(Value& variable, Value value)
      : variable_(variable), before_(std::exchange(variable, value)) {}
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;
  ~ScopedValue() { variable_ = before_; }

 private:
  Value &variable_, before_;
};

}  // namespace detail

/// Whether ops on this thread record a graph.
inline bool is_grad_enabled() { return detail::autograd_state().recording; }

/// Enables or disables gradients on this thread within its scope, as torch.set_grad_enabled does.
struct GradMode : private detail::ScopedValue<bool> {
  [[nodiscard]] explicit GradMode(bool enabled) : ScopedValue(detail::autograd_state().recording, enabled) {}
};

/// `NoGrad scope;` is PyTorch's `with torch.no_grad():`.
struct NoGrad : GradMode {
  [[nodiscard]] NoGrad() : GradMode(false) {}
};

}  // namespace gradus
