#pragma once

// Parses --variants, and matches the sizes of the layers.

#include <optional>
#include <string>
#include <vector>

#include "compare_ffn/engine.hpp"
#include "compare_ffn/fingerprint.hpp"

namespace gradus::apps {

/// One entry of --variants: "name:key=value@key=value". What follows an @ concerns the run and not the layer.
struct Variant {
  explicit Variant(const std::string& text);

  std::string label, ffn;
  std::optional<Index> hidden, steps;
  std::optional<double> lr;

  Plan plan{};
  Index parameters = 0;
  Fingerprint fingerprint{};
};

/// From a list with commas. The labels come out distinct.
std::vector<Variant> parse_variants(const std::string& list);

/// Gives each its model: `shared` with its own feedforward layer, at the width that matches the first one's size.
void match_sizes(std::vector<Variant>& all, const nn::GptConfig& shared, const Engine& engine);

}  // namespace gradus::apps
