#pragma once

// The user's choice of attention kernel, and a report of what actually ran.

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "gradus/core/config.hpp"

namespace gradus::cuda {

enum class AttentionKernel {
  kDeterministic,  ///< cuDNN where it applies, with the same bits in every run. The default.
  kFastest,        ///< cuDNN's backward may sum with atomics, so a run can be neither repeated nor resumed exactly.
  kUnfused         ///< Never cuDNN.
};

struct AttentionReport {
  Index fused_forward = 0, fused_backward = 0;  ///< Calls of cuDNN. Replays of a graph are not counted.
  std::vector<std::string> fallbacks{};         ///< Each distinct reason why the unfused kernel ran instead
};

namespace detail {

struct AttentionState {
  AttentionKernel kernel = AttentionKernel::kDeterministic;
  bool checks_plans = true;  // Off only where an emulator counts work without doing it
  AttentionReport report{};
  std::function<void(const std::string&)> on_fallback{};

  void report_fallback(const std::string& reason) {
    if (std::find(report.fallbacks.begin(), report.fallbacks.end(), reason) != report.fallbacks.end()) return;
    report.fallbacks.push_back(reason);
    if (on_fallback) on_fallback(reason);
  }
};

inline AttentionState& attention_state() {
  static AttentionState state;
  return state;
}

}  // namespace detail

/// A step that has been recorded keeps its kernel until `Replay::reset`.
inline void set_attention_kernel(AttentionKernel kernel) { detail::attention_state().kernel = kernel; }

inline const AttentionReport& attention_report() { return detail::attention_state().report; }

/// `callback(reason)` is called whenever the report gains a fallback.
inline void on_attention_fallback(std::function<void(const std::string&)> callback) {
  detail::attention_state().on_fallback = std::move(callback);
}

}  // namespace gradus::cuda
