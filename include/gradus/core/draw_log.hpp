#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "gradus/core/config.hpp"

namespace gradus::detail {

/// While it lives, lists this thread's draws from any Rng, or repeats such a list. That gives the second run of a
/// recomputed function the random numbers of the first.
class DrawLog {
 public:
  struct Draw {
    std::uint64_t key;
    Index first, count;
  };

  explicit DrawLog(const std::vector<Draw>* to_repeat)
      : to_repeat_(to_repeat), outer_(std::exchange(current(), this)) {}
  DrawLog(const DrawLog&) = delete;
  DrawLog& operator=(const DrawLog&) = delete;
  ~DrawLog() { current() = outer_; }

  /// The first counter that a generator is to use for a draw.
  static Index first_counter(Draw draw) {
    DrawLog* repeater = current();
    while (repeater != nullptr && repeater->to_repeat_ == nullptr) repeater = repeater->outer_;
    if (repeater != nullptr && repeater->next_ < repeater->to_repeat_->size()) {
      const Draw& earlier = (*repeater->to_repeat_)[repeater->next_];
      if (earlier.key == draw.key && earlier.count == draw.count) {
        draw = earlier;
        ++repeater->next_;
      }
    }
    for (DrawLog* log = current(); log != repeater; log = log->outer_) log->draws.push_back(draw);
    return draw.first;
  }

  std::vector<Draw> draws;

 private:
  static DrawLog*& current() {
    thread_local DrawLog* log = nullptr;
    return log;
  }

  const std::vector<Draw>* to_repeat_;
  std::size_t next_ = 0;
  DrawLog* outer_;
};

}  // namespace gradus::detail
