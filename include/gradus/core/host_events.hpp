#pragma once

#include "gradus/core/config.hpp"

namespace gradus::detail {

/// Counts the moments at which this thread's host code took part in device work: a copy, a wait, a hook, or a draw
/// from a generator on the host. A recording would miss them, so Replay watches the count.
inline Index& host_events() {
  thread_local Index count = 0;
  return count;
}

inline void note_host_event() { ++host_events(); }

/// Counts the hooks that this thread has added or removed. A step that was recorded before would pass them over.
inline Index& hook_changes() {
  thread_local Index count = 0;
  return count;
}

}  // namespace gradus::detail
