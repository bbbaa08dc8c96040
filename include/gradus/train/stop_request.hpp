#pragma once

// Turns Ctrl-C and SIGTERM into a request, so that a run can save before it ends.

#include <atomic>
#include <csignal>

namespace gradus::train {

/// While it lives, the first Ctrl-C or SIGTERM only asks the program to stop. A second ends it at once.
class StopRequest {
 public:
  StopRequest() {
    struct sigaction action {};
    action.sa_handler = [](int number) { received() = number; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
  }
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest() {
    for (const int number : {SIGINT, SIGTERM}) static_cast<void>(std::signal(number, SIG_DFL));
  }

  /// 0 if none has come.
  static int signal_number() { return received(); }

 private:
  static std::atomic<int>& received() {
    static constinit std::atomic<int> number{0};
    return number;
  }
};

}  // namespace gradus::train
