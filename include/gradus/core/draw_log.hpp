#pragma once

// Records and replays random draws, so that `recompute` sees the same random numbers twice.

#include <cstdint>
#include <utility>
#include <vector>

#include "gradus/core/config.hpp"

namespace gradus::detail {

/// Within its scope, records this thread's draws from any Rng, or replays an earlier record.
class DrawLog {
 public:
  struct Draw {
    std::uint64_t key;
    Index first, count;
  };

  explicit DrawLog(const std::vector<Draw>* to_replay)
      : to_replay_(to_replay), outer_(std::exchange(current(), this)) {}
  DrawLog(const DrawLog&) = delete;
  DrawLog& operator=(const DrawLog&) = delete;
  ~DrawLog() { current() = outer_; }

  /// The first counter that a generator is to use for a draw.
  static Index first_counter(Draw draw) {
    DrawLog* replayer = current();
    while (replayer != nullptr && replayer->to_replay_ == nullptr) replayer = replayer->outer_;
    if (replayer != nullptr && replayer->next_ < replayer->to_replay_->size()) {
      const Draw& earlier = (*replayer->to_replay_)[replayer->next_];
      if (earlier.key == draw.key && earlier.count == draw.count) {
        draw = earlier;
        ++replayer->next_;
      }
    }
    for (DrawLog* log = current(); log != replayer; log = log->outer_) log->draws.push_back(draw);
    return draw.first;
  }

  std::vector<Draw> draws;

 private:
  static DrawLog*& current() {
    thread_local DrawLog* log = nullptr;
    return log;
  }

  const std::vector<Draw>* to_replay_;
  std::size_t next_ = 0;
  DrawLog* outer_;
};

}  // namespace gradus::detail
