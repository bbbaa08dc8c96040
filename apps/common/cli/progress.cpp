#include "common/cli/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "common/cli/terminal.hpp"
#include "gradus/core/error.hpp"

namespace gradus::apps {

namespace {

constexpr const char* kClearLine = "\r\033[K";

bool is_muted = false;

bool is_terminal() { return isatty(STDERR_FILENO) != 0; }

/// A closed terminal or log must not end a run, so failures are ignored.
void show(const std::string& text) {
  if (!is_muted) static_cast<void>(std::fputs(text.c_str(), stderr));
}

Index terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string duration_text(double seconds) {
  const auto whole = std::llround(std::min(seconds, 1e12));
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  if (whole < 86400) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}d{:02}h", whole / 86400, whole / 3600 % 24);
}

std::string count_text(double count) {
  for (const char* suffix : {"", "k", "M", "B"}) {
    if (count < 999.5) return fmt::format("{:.3g}{}", count, suffix);
    count /= 1000;
  }
  return fmt::format("{:.1f}T", count);
}

void note(const std::string& line) {
  show((is_terminal() ? kClearLine : "") + inert_on_terminal(line, STDERR_FILENO) + "\n");
}

void mute_notes(bool mutes) { is_muted = mutes; }

void Progress::clear() {
  if (is_terminal()) show(kClearLine);
}

void Progress::update(Index done, const std::string& status) {
  const double seconds = clock_.seconds();
  if (seconds < next_seconds_ || done <= first_) return;
  const double left = seconds * static_cast<double>(total_ - done) / static_cast<double>(done - first_);
  const std::string text = fmt::format("{} {}/{}  {}  ETA {}", unit_, done, total_, status, duration_text(left));
  if (!is_terminal()) {
    next_seconds_ = seconds + std::clamp(seconds / 10, 5.0, 60.0);
    note(text);
    return;
  }
  next_seconds_ = seconds + 0.1;
  // A line that wraps could not be drawn over.
  const Index room = terminal_columns() - 1, width = std::clamp<Index>(room - std::ssize(text) - 1, 0, 30);
  std::string bar;
  for (Index cell = 0; cell < width; ++cell) bar += cell * total_ < done * width ? "█" : "░";
  show(kClearLine + bar + (width > 0 ? " " : "") + text.substr(0, static_cast<std::size_t>(room)));
}

}  // namespace gradus::apps
