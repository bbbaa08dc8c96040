#pragma once

// Replay: captures a repeated step as a CUDA graph, where the device has graphs.

#include <functional>
#include <optional>

#include "gradus/autograd/autograd.hpp"
#include "gradus/core/host_events.hpp"

namespace gradus {

/// Runs the same step again and again, as cheaply as the device allows. On the CPU it just calls the step. On a GPU
/// the first call is a warm-up, the second records it as a graph, and later calls launch the graph without running
/// any of the step's host code.
///
/// So the step must read its inputs from tensors that stay alive and are changed in place, and write its results to
/// such tensors. Call `reset` when anything else about it changes. A step that involves the host, through a hook,
/// a copy or a draw from an Rng, is never recorded.
template <Device D>
class Replay {
 public:
  explicit Replay(std::function<void()> step, bool /*may_record*/ = true) : step_(std::move(step)) {}
  void operator()() { step_(); }
  void reset() {}
  bool is_recorded() const { return false; }

 private:
  std::function<void()> step_;
};

template <Device D>
requires requires { typename D::Graph; } class Replay<D> {
 public:
  explicit Replay(std::function<void()> step, bool may_record = true)
      : step_(std::move(step)), may_record_(may_record) {}

  void operator()() {
    const bool is_observed = detail::autograd_state().observer != nullptr;
    if (is_observed || hook_changes_ != detail::hook_changes() || touched_.has_stale_bf16_copy()) reset();
    if (graph_) {
      graph_->launch();
      touched_.bump_versions();
    } else if (is_warmed_up_) {
      record();
      graph_->launch();
    } else {
      const Index before = detail::host_events();
      step_();
      is_warmed_up_ = may_record_ && detail::host_events() == before;
    }
  }

  void reset() {
    graph_.reset();
    touched_ = {};
    is_warmed_up_ = false;
    hook_changes_ = detail::hook_changes();
  }

  bool is_recorded() const { return graph_.has_value(); }

 private:
  void record() {
    is_warmed_up_ = false;
    const detail::TouchedStorage::Watch watch(touched_);
    graph_.emplace(step_);
  }

  std::function<void()> step_;
  bool may_record_, is_warmed_up_ = false;
  Index hook_changes_ = detail::hook_changes();
  std::optional<typename D::Graph> graph_;
  detail::TouchedStorage touched_;
};

}  // namespace gradus
