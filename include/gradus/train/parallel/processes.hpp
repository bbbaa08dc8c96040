#pragma once

// The collective operations that training needs, whatever carries them.

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "gradus/core/config.hpp"

namespace gradus::train {

/// The processes that train one model together. This base class is a process on its own, and MpiProcesses a real
/// group. All of them must make the same calls in the same order.
class Processes {
 public:
  Processes() = default;
  Processes(const Processes&) = delete;
  Processes& operator=(const Processes&) = delete;
  virtual ~Processes() = default;

  bool leads() const { return rank == 0; }

  /// Each value, added up over the processes.
  virtual std::vector<double> sum(std::vector<double> values) { return values; }
  virtual double least(double value) { return value; }

  /// The leader's text.
  virtual std::string broadcast(std::string text) { return text; }

  /// Whether all have the same text.
  bool agree_on(const std::string& text) { return least(broadcast(text) == text ? 1 : 0) == 1; }

  /// A sum in place, which goes on during calls of `advance_sums` and is whole after `finish_sums`.
  virtual void start_sum(std::span<float> /*values*/) {}
  virtual void advance_sums() {}
  virtual void finish_sums() {}

  /// Gives all the values of one rank, and ends as a sum does. Adding -0 changes no number.
  virtual void start_broadcast(std::span<float> values, Index source) {
    if (rank != source) std::fill(values.begin(), values.end(), -0.0F);
    start_sum(values);
  }

  Index rank = 0, count = 1;
  Index local_rank = 0, local_count = 1;  ///< Among those on this machine
};

}  // namespace gradus::train
