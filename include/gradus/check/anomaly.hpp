#pragma once

// Finds the first op that makes a NaN or an infinity.

#include <optional>
#include <string>
#include <vector>

#include "gradus/check/host_values.hpp"
#include "gradus/check/op_site.hpp"
#include "gradus/nn/parameter.hpp"

namespace gradus {
namespace check {

/// What AnomalyMode throws.
class Anomaly : public Error {
 public:
  Anomaly(OpSite where, bool in_backward, const std::string& what_happened)
      : Error("anomaly", fmt::format("the {} pass of {}: {}", in_backward ? "backward" : "forward",
                                     where.to_string(), what_happened)),
        site(std::move(where)),
        is_in_backward(in_backward),
        cause(what_happened) {}

  OpSite site;
  bool is_in_backward;
  std::string cause;
};

/// Within its scope, the first op on this thread that produces a NaN or an infinity throws an Anomaly. Infinities
/// from `where`, as in a mask, are allowed. Every tensor is read back, so it is slow.
class AnomalyMode : detail::Observer {
 public:
  [[nodiscard]] explicit AnomalyMode(detail::ParameterNames names = {}) : names_(std::move(names)) {}

  /// With the parameters, messages can name them and their layers.
  template <std::floating_point P, Device D>
  [[nodiscard]] explicit AnomalyMode(const nn::Parameters<P, D>& parameters)
      : names_(detail::names_of(parameters)) {}

 private:
  /// The values of a tensor, or of several, in brief.
  struct Summary {
    bool has_nan = false, has_positive_infinity = false, has_negative_infinity = false;
    double minimum = kInfinity<double>, maximum = -kInfinity<double>;

    void add(const detail::HostValues& values) {
      for (const double value : values) {
        has_nan |= is_nan(value);
        has_positive_infinity |= value == kInfinity<double>;
        has_negative_infinity |= value == -kInfinity<double>;
        minimum = std::min(minimum, value);
        maximum = std::max(maximum, value);
      }
    }

    bool has(double value) const {
      if (is_nan(value)) return has_nan;
      return detail::is_finite(value) || (value > 0 ? has_positive_infinity : has_negative_infinity);
    }

    std::string range() const {
      return minimum > maximum ? "nothing" : fmt::format("[{:.3g}, {:.3g}]", minimum, maximum);
    }
  };

  /// "NaN at [0, 3] (2 of 12 elements)", for the values that are not finite and of a kind that `known` lacks.
  static std::optional<std::string> new_values(const detail::HostValues& values, const Shape& shape,
                                               const Summary& known) {
    const auto is_new = [&](double value) { return !known.has(value); };
    const auto first = std::find_if(values.begin(), values.end(), is_new);
    if (first == values.end()) return std::nullopt;
    return fmt::format("{} at {} ({} of {} elements)", is_nan(*first) ? "NaN" : (*first > 0 ? "+inf" : "-inf"),
                       detail::position_of(static_cast<std::size_t>(first - values.begin()), shape),
                       std::count_if(first, values.end(), is_new), values.size());
  }

  std::string name_of(const detail::Node* node, std::size_t input) const {
    const auto found = names_.find(node);
    return found == names_.end() ? fmt::format("input {}", input) : found->second;
  }

  [[noreturn]] void raise(const detail::OpCall& call, const std::vector<const detail::Node*>& nodes,
                          bool in_backward, const std::string& cause) const {
    std::vector<std::string> parameters;
    for (const detail::Node* node : nodes) {
      if (names_.contains(node)) parameters.push_back(names_.at(node));
    }
    throw Anomaly(detail::site_of(call, parameters), in_backward, cause);
  }

  void after_forward(const detail::OpCall& call, std::span<const detail::ErasedTensor> inputs,
                     detail::ErasedTensor& result) override {
    const detail::HostValues values = detail::read_values(result);
    // Skip the views that an op takes of its inputs, so that the error names the op itself.
    const bool is_inner_view = result.node == nullptr && !inputs.empty() && inputs[0].storage == result.storage;
    if (is_inner_view || detail::all_finite(values)) return;

    std::vector<const detail::Node*> nodes;
    for (const detail::ErasedTensor& input : inputs) nodes.push_back(input.node);
    const Summary infinities{.has_positive_infinity = true, .has_negative_infinity = true};
    Summary known = std::string_view(call.op) == "where" ? infinities : Summary{};
    std::string ranges;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const detail::HostValues given = detail::read_values(inputs[i]);
      if (given.empty()) continue;
      const bool is_parameter = nodes[i] != nullptr && nodes[i]->is_leaf();
      if (const auto bad = new_values(given, inputs[i].shape, is_parameter ? Summary{} : infinities))
        raise(call, nodes, false, fmt::format("{} already holds {}", name_of(nodes[i], i), *bad));
      Summary summary;
      summary.add(given);
      known.add(given);
      ranges +=
          fmt::format("{}{} in {}", ranges.empty() ? " from " : " and ", name_of(nodes[i], i), summary.range());
    }
    if (const auto bad = new_values(values, result.shape, known))
      raise(call, nodes, false, "it made " + *bad + ranges);
  }

  void before_backward(const detail::OpCall& /*call*/, const detail::Node& node) override {
    grad_output_ = {};
    grad_output_.add(detail::read_values(node.accumulated_gradient()));
  }

  void after_backward(const detail::OpCall& call, const detail::Node& node) override {
    std::vector<const detail::Node*> nodes;
    for (const auto& input : node.record->inputs) nodes.push_back(input.get());
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i] == nullptr) continue;
      const detail::ErasedTensor gradient = nodes[i]->accumulated_gradient();
      if (const auto bad = new_values(detail::read_values(gradient), gradient.shape, {})) {
        raise(call, nodes, true,
              fmt::format("it made {} in the gradient of {}, from a gradient in {}", *bad, name_of(nodes[i], i),
                          grad_output_.range()));
      }
    }
  }

  detail::ParameterNames names_;
  Summary grad_output_;
};

/// Runs `work` in anomaly mode, and returns what that finds.
inline std::optional<Anomaly> find_anomaly(detail::FunctionRef<> work, detail::ParameterNames names = {}) {
  try {
    const AnomalyMode mode(std::move(names));
    work();
  } catch (const Anomaly& anomaly) {
    return anomaly;
  }
  return std::nullopt;
}

template <std::floating_point P, Device D>
std::optional<Anomaly> find_anomaly(detail::FunctionRef<> work, const nn::Parameters<P, D>& parameters) {
  return find_anomaly(work, detail::names_of(parameters));
}

}  // namespace check
}  // namespace gradus
