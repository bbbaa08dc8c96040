#include "exercises/course/step.hpp"

#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <tuple>

#include "exercises/course/tensors.hpp"

void not_written(const char* function) {
  throw gradus::course::Hint{fmt::format("{} is not written yet", function)};
}

namespace gradus::course {

namespace {

bool steps_are_quiet = false;
std::string crash_message, endless_message;  // A signal handler may not allocate.

void exit_with_message(int signal) {
  const std::string& message = signal == SIGVTALRM ? endless_message : crash_message;
  std::ignore = write(STDOUT_FILENO, message.data(), message.size());
  _exit(1);
}

/// The limit is on the CPU's time, so that a busy machine fails no one.
void watch(long seconds) {
  const itimerval timer{.it_interval = {}, .it_value = {.tv_sec = seconds, .tv_usec = 0}};
  setitimer(ITIMER_VIRTUAL, &timer, nullptr);
  for (const int signal : {SIGVTALRM, SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL}) {
    struct sigaction action {};
    action.sa_handler = seconds > 0 ? exit_with_message : SIG_DFL;
    action.sa_flags = SA_ONSTACK;
    sigaction(signal, &action, nullptr);
  }
}

/// Endless recursion leaves the handler no room on the usual stack.
void set_aside_signal_stack() {
  static char memory[1 << 17];
  stack_t stack{};
  stack.ss_sp = memory;
  stack.ss_size = sizeof memory;
  sigaltstack(&stack, nullptr);
}

}  // namespace

void set_quiet(bool is_quiet) { steps_are_quiet = is_quiet; }

void step(const std::string& title, const std::function<void()>& body, const char* if_endless) {
  constexpr long kSeconds = 10;
  const std::string heading = "FAILED  " + title + "\n        ";
  crash_message = heading + "your code crashed; look for an index past the end, endless recursion or no return\n";
  endless_message = fmt::format("{}this took over {} seconds; {}\n", heading, kSeconds, if_endless);
  set_aside_signal_stack();
  watch(kSeconds);
  std::string hint;
  try {
    body();
  } catch (const Hint& given) {
    hint = given.text;
  } catch (const std::exception& error) {
    hint = fmt::format("your code threw an error: {}", error.what());
  }
  watch(0);
  if (!hint.empty()) throw Hint{heading + hint};
  if (!steps_are_quiet) fmt::print("ok      {}\n", title);
}

}  // namespace gradus::course
