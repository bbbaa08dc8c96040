#pragma once

// How the gradient is spread over a model's layers.

#include <string>
#include <vector>

#include "gradus/check/report.hpp"
#include "gradus/check/subject.hpp"

namespace gradus {
namespace check {

struct LayerHealth {
  std::string name;
  double gradient_norm = 0, weight_norm = 0;
  Index units = 0;         ///< The rows of its weight, unless that is an embedding
  Index masked_units = 0;  ///< Those that a mask switches off on purpose
  Index dead_units = 0;    ///< Those of the others that got no gradient at all

  /// NaN while the weights are all zero.
  double ratio() const { return weight_norm > 0 ? gradient_norm / weight_norm : detail::kNoValue; }
};

struct Diagnosis {
  std::vector<LayerHealth> layers;
  std::vector<std::string> without_gradient;  ///< Parameters that need one, and that backward never reached

  std::string to_string(bool with_colour = false) const {
    using detail::Colour;
    detail::Table table({"layer", ">gradient norm", ">weight norm", ">ratio", ">dead units", ">masked"});
    for (const LayerHealth& layer : layers) {
      const bool is_healthy = layer.gradient_norm > 0 && detail::is_finite(layer.gradient_norm);
      table.add(
          {{layer.name},
           {fmt::format("{:.2e}", layer.gradient_norm), is_healthy ? Colour::kNone : Colour::kYellow},
           {fmt::format("{:.2e}", layer.weight_norm)},
           detail::error_cell(layer.ratio()),
           {layer.units > 0 ? fmt::format("{} of {}", layer.dead_units, layer.units - layer.masked_units) : "",
            layer.dead_units > 0 ? Colour::kYellow : Colour::kNone},
           {layer.masked_units > 0 ? std::to_string(layer.masked_units) : ""}});
    }
    std::string text = table.to_string(with_colour);
    for (const std::string& name : without_gradient)
      text += detail::painted({"No gradient reaches " + name, Colour::kYellow}, with_colour) + "\n";
    return text;
  }
};

}  // namespace check

namespace detail {

inline void count_units(check::LayerHealth& layer, const Variable& matrix, std::span<const double> gradient) {
  const auto rows = static_cast<std::size_t>(matrix.value.shape[0]),
             width = static_cast<std::size_t>(matrix.value.shape[1]);
  const HostValues live =
      matrix.live.defined() && matrix.live.shape[-1] == 1 ? read_values(matrix.live) : HostValues{};
  for (std::size_t row = 0; row < rows; ++row) {
    ++layer.units;
    if (live.size() == rows && live[row] == 0) {
      ++layer.masked_units;
    } else if (gradient.empty() || largest_magnitude(gradient.subspan(row * width, width)) == 0) {
      ++layer.dead_units;
    }
  }
}

}  // namespace detail

namespace check {

/// From one forward and backward pass, in any type. A module's weight and bias count as one layer, and any other
/// parameter as a layer of its own.
inline Diagnosis diagnose(const Subject& subject) {
  const std::vector<detail::HostValues> gradients = detail::Pass(subject).backward();
  Diagnosis diagnosis;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const detail::Variable& variable = subject.variables()[i];
    if (variable.value.node == nullptr) continue;
    if (gradients[i].empty() && variable.value.shape.numel() > 0)
      diagnosis.without_gradient.push_back(variable.name);

    const bool is_weight = variable.name.ends_with(".weight") || variable.name.ends_with(".bias");
    const std::string name = is_weight ? detail::owner_of(variable.name) : variable.name;
    if (diagnosis.layers.empty() || diagnosis.layers.back().name != name) diagnosis.layers.push_back({name});
    LayerHealth& layer = diagnosis.layers.back();
    layer.gradient_norm = std::hypot(layer.gradient_norm, detail::norm_of(gradients[i]));
    layer.weight_norm = std::hypot(layer.weight_norm, detail::norm_of(detail::read_values(variable.value)));
    if (variable.value.shape.rank() == 2 && variable.role != nn::Role::kEmbedding &&
        variable.name.ends_with("weight"))
      detail::count_units(layer, variable, gradients[i]);
  }
  return diagnosis;
}

}  // namespace check
}  // namespace gradus
