#pragma once

// A module's thread-safe train/eval flag.

#include <atomic>
#include <concepts>

namespace gradus::detail {

/// Whether a module is in training mode. Inference scopes on several threads may overlap in any order, so the mode
/// comes back only when the last of them ends.
class TrainFlag {
 public:
  bool is_training() const { return (state_ & kTraining) != 0; }

  void set(bool enabled) {
    update([=](int state) { return enabled ? state | kTraining : state & ~kTraining; });
  }

  void pause() {
    update([](int state) { return ((state & kTraining) != 0 ? (state & ~kTraining) | kPaused : state) + kScope; });
  }

  void resume() {
    update([](int state) {
      state -= kScope;
      return state < kScope && (state & kPaused) != 0 ? kTraining : state;
    });
  }

 private:
  // state_ = open scopes · kScope + (kPaused if one of them ended training mode) + (kTraining or 0)
  static constexpr int kTraining = 1, kPaused = 2, kScope = 4;

  void update(std::invocable<int> auto change) {
    int state = state_;
    while (!state_.compare_exchange_weak(state, change(state))) {
    }
  }

  std::atomic<int> state_{kTraining};
};

}  // namespace gradus::detail
