#pragma once

#include <utility>

#include "gradus/train/parallel/processes.hpp"

namespace gradus::testing {

/// One of two processes that have the same data, so every sum doubles. A background sum happens at the last moment.
struct TwinProcess final : train::Processes {
  TwinProcess() { count = 2; }

  std::vector<double> sum(std::vector<double> values) override {
    for (double& value : values) value *= 2;
    return values;
  }

  void start_sum(std::span<float> values) override { pending.push_back(values); }

  void finish_sums() override {
    for (const std::span<float> values : std::exchange(pending, {})) {
      for (float& value : values) value *= 2;
    }
  }

  std::vector<std::span<float>> pending;
};

}  // namespace gradus::testing
