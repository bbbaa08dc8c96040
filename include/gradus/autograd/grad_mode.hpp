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
  bool is_in_backward = false;
  Index rerun_start = 0;  // The recompute clock at the start of a rerun; 0 outside one
  Observer* observer = nullptr;
};

inline AutogradState& autograd_state() {
  thread_local AutogradState state;
  return state;
}

inline bool creates_graph() { return autograd_state().create_graph; }

}  // namespace detail

/// Whether ops on this thread record a graph.
inline bool is_grad_enabled() { return detail::autograd_state().recording; }

/// Enables or disables gradients on this thread within its scope, as torch.set_grad_enabled does.
class GradMode {
 public:
  [[nodiscard]] explicit GradMode(bool enabled)
      : previous_(std::exchange(detail::autograd_state().recording, enabled)) {}
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode() { detail::autograd_state().recording = previous_; }

 private:
  bool previous_;
};

/// `NoGrad scope;` is PyTorch's `with torch.no_grad():`.
struct NoGrad : GradMode {
  [[nodiscard]] NoGrad() : GradMode(false) {}
};

}  // namespace gradus
