#pragma once

// The time and the FLOPs of each op in a training step.

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "gradus/autograd/node.hpp"

namespace gradus::train {

/// While it lives, times this thread's ops, forward and backward.
class Profiler : detail::Observer {
 public:
  struct Row {
    std::string name;
    double seconds = 0;
    double flops = 0;  ///< Of matrix products alone
  };

  /// `wait` is the device's `synchronize`.
  explicit Profiler(void (*wait)()) : wait_(wait) {}

  /// Counts the time since the last op under `name`, as for an optimiser's step.
  void lap(const std::string& name, double flops = 0) {
    wait_();
    Row& row = rows_.try_emplace(name, Row{name}).first->second;
    const Clock::time_point now = Clock::now();
    row.seconds += std::chrono::duration<double>(now - std::exchange(last_, now)).count();
    row.flops += flops;
  }

  /// Leaves out the time since the last op.
  void skip() { last_ = Clock::now(); }

  /// The slowest first.
  std::vector<Row> rows() const {
    std::vector<Row> all;
    all.reserve(rows_.size());
    for (const auto& entry : rows_) all.push_back(entry.second);
    std::sort(all.begin(), all.end(), [](const Row& a, const Row& b) { return a.seconds > b.seconds; });
    return all;
  }

  std::string table(Index steps) const {
    double total = 0;
    for (const Row& row : rows()) total += row.seconds;
    std::string text = fmt::format("{:<34}{:>10}{:>8}{:>10}\n", "op", "ms a step", "share", "GFLOP/s");
    for (const Row& row : rows()) {
      if (row.seconds < total / 2000) break;
      text += fmt::format("{:<34}{:>10.3f}{:>7.1f}%{}\n", row.name, 1e3 * row.seconds / static_cast<double>(steps),
                          100 * row.seconds / total,
                          row.flops > 0 ? fmt::format("{:>10.0f}", row.flops / row.seconds / 1e9) : "");
    }
    return text;
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// Attention counts as causal, and without what its backward computes again.
  static double forward_flops(const detail::OpCall& call) {
    const std::string_view op = call.op;
    const auto results = static_cast<double>(call.result_shape.numel());
    if (op == "linear" || op == "grouped_linear" || op == "matmul")
      return 2 * results * static_cast<double>(call.input_shapes[0][-1]);
    if (op == "attention") return 2 * results * static_cast<double>(call.result_shape[1]);
    if (op != "linear_cross_entropy") return 0;
    return 2 * static_cast<double>(call.input_shapes[0].numel()) * static_cast<double>(call.input_shapes[1][0]);
  }

  /// One for each factor that is not frozen.
  static double backward_products(const detail::OpCall& call, const detail::Node& node) {
    if (std::string_view(call.op) == "attention" || !node.record || node.record->inputs.size() < 2) return 2;
    return (node.record->inputs[0] ? 1 : 0) + (node.record->inputs[1] ? 1 : 0);
  }

  static bool has_gradients_in_forward(const detail::OpCall& call) {
    return std::string_view(call.op) == "linear_cross_entropy";
  }

  void after_forward(const detail::OpCall& call, std::span<const detail::ErasedTensor> inputs,
                     detail::ErasedTensor& result) override {
    // A view does no work, and ops take views of their inputs and results. The time belongs to the op around it.
    if (!inputs.empty() && inputs.front().storage == result.storage) return;
    const bool has_gradients = has_gradients_in_forward(call) && result.node != nullptr;
    lap(call.op, forward_flops(call) * (1 + (has_gradients ? backward_products(call, *result.node) : 0)));
  }

  void after_backward(const detail::OpCall& call, const detail::Node& node) override {
    lap(std::string(call.op) + " backward",
        has_gradients_in_forward(call) ? 0 : backward_products(call, node) * forward_flops(call));
  }

  void (*wait_)();
  Clock::time_point last_ = Clock::now();
  std::map<std::string, Row> rows_;
};

}  // namespace gradus::train
