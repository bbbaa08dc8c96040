#pragma once

#include <utility>

#include "gradus/core/config.hpp"

namespace gradus {
namespace detail {

class Observer;

struct AutogradState {
  bool recording = true;
  const char* running_op = "backward";  // The op whose gradient is being computed, for messages.
  bool keeps_graph = false;             // Whether that op may be asked again.
  bool is_in_backward = false;
  Index rerun_start = 0;  // When `recompute` began to run a function again, if it is doing so
  Observer* observer = nullptr;
};

inline AutogradState& autograd_state() {
  thread_local AutogradState state;
  return state;
}

}  // namespace detail

/// Whether ops on this thread record a graph.
inline bool is_grad_enabled() { return detail::autograd_state().recording; }

/// Turns recording on or off for this thread while it lives.
class GradMode {
 public:
  [[nodiscard]] explicit GradMode(bool enabled)
      : before_(std::exchange(detail::autograd_state().recording, enabled)) {}
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode() { detail::autograd_state().recording = before_; }

 private:
  bool before_;
};

/// `NoGrad scope;` is PyTorch's `with torch.no_grad():`.
struct NoGrad : GradMode {
  [[nodiscard]] NoGrad() : GradMode(false) {}
};

}  // namespace gradus
