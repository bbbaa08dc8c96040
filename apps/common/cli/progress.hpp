#pragma once

// Notes and a progress bar on standard error.

#include <string>

#include "gradus/core/config.hpp"
#include "gradus/core/stopwatch.hpp"

namespace gradus::apps {

using detail::Stopwatch;

/// "42s", "3m07s", "5h12m" or "3d04h"
std::string duration_text(double seconds);

/// "812", "41.2k" or "124M"
std::string count_text(double count);

/// A line on standard error, above the progress bar if there is one.
void note(const std::string& line);

/// Silences notes and progress, as in all processes but one.
void mute_notes(bool mutes);

/// Progress on standard error: a bar with an ETA on a terminal, and otherwise a plain line now and then.
class Progress {
 public:
  Progress(std::string unit, Index done, Index total) : unit_(std::move(unit)), first_(done), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void update(Index done, const std::string& status);
  static void clear();

 private:
  std::string unit_;
  Index first_, total_;
  Stopwatch clock_;
  double next_seconds_ = 0.2;
};

}  // namespace gradus::apps
