#pragma once

// Times a trainer's updates. They change its model.

#include <algorithm>
#include <array>

#include "common/cli/progress.hpp"
#include "gradus/train/trainer.hpp"

namespace gradus::apps {

/// The mean time of a run's updates. Their work changes on the way, as when a mask thins or a softmax's sample
/// grows, so it times the middle of several phases. After `most_seconds`, the latest time stands for the rest.
template <Floating T, Device D>
double seconds_in_update(train::Trainer<T, D>& trainer, double most_seconds) {
  const auto longest = [&](double seconds) { return -trainer.replicas.processes.least(-seconds); };
  const Stopwatch total;
  double mean = 0, fastest = 0, start = 0;
  for (const double end : std::array{0.1, 0.3, 0.6, 0.85, 0.96, 1.0}) {
    const auto done = static_cast<Index>((start + end) / 2 * static_cast<double>(trainer.recipe().steps));
    if (start == 0 || longest(total.seconds()) < most_seconds) {
      fastest = HUGE_VAL;
      for (int step = 0; step < 3; ++step) {  // The first two may build plans and a graph.
        const Stopwatch clock;
        trainer.step(done);
        fastest = std::min(fastest, longest(clock.seconds()));
      }
    }
    mean += (end - start) * fastest;
    start = end;
  }
  return mean;
}

}  // namespace gradus::apps
