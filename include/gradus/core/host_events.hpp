#pragma once

// Counters that tell Replay whether a step can be captured as a graph, and whether a graph is still valid.

#include "gradus/core/config.hpp"

namespace gradus::detail {

/// Counts this thread's host-device copies, synchronizations, hook calls and draws from a host generator. A
/// captured graph would skip them.
inline Index& host_events() {
  thread_local Index count = 0;
  return count;
}

inline void note_host_event() { ++host_events(); }

/// Counts the hooks that this thread has added or removed. A change invalidates graphs that were captured earlier.
inline Index& hook_changes() {
  thread_local Index count = 0;
  return count;
}

}  // namespace gradus::detail
