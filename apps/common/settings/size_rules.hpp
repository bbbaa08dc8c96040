#pragma once

// What --size stands for. docs/modern.md has the sweeps behind the numbers.

#include <algorithm>
#include <cmath>
#include <string>

#include "gradus/core/error.hpp"

namespace gradus::apps {

/// From "250k", "20M" or "1.5B".
inline double parse_size(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  const std::string unit = end;
  const double factor = unit == "k" || unit == "K"
                            ? 1e3
                            : (unit == "M" || unit == "m" ? 1e6 : (unit == "B" || unit == "b" ? 1e9 : 0));
  const double size = number * (unit.empty() ? 1 : factor);
  require(size >= 1e4 && size <= 1e12, "flags", "--size must be from 10k to 1000B, as in 250k or 20M; got '{}'",
          text);
  return size;
}

/// A block has about 12·dim² parameters. A depth or a width of 0 is chosen.
struct SizeRules {
  SizeRules(double size, Index given_layers, Index given_dim) : layers(given_layers), dim(given_dim) {
    const auto whole = [](double value, Index unit) {
      return std::max<Index>(std::llround(value / static_cast<double>(unit)), 1) * unit;
    };
    // A layer for each 32 of the width in small models, and for each 64 from GPT-2's size on.
    const double aspect = std::clamp(32 * std::pow(size / 1e6, 0.156), 32.0, 64.0);
    if (dim == 0) {
      const double width =
          layers > 0 ? std::sqrt(size / 12 / static_cast<double>(layers)) : std::cbrt(size / 12 * aspect);
      dim = whole(width, width < 256 ? 32 : 64);
    }
    if (layers == 0) layers = whole(size / 12 / static_cast<double>(dim * dim), 1);
    parameters = 12 * static_cast<double>(layers) * static_cast<double>(dim * dim);
  }

  double tokens() const { return 10 * parameters; }
  /// In a step. It is a power of two, so that it divides into passes.
  Index sequences(Index context) const {
    return std::llround(
        std::exp2(std::max(std::round(std::log2(power(1024, 0.5) / static_cast<double>(context))), 0.0)));
  }
  static double lr() { return 0.01; }
  double adam_lr() const { return power(0.0135, -0.25); }

  Index layers, dim;
  double parameters;

 private:
  double power(double at_300k, double exponent) const { return at_300k * std::pow(parameters / 3e5, exponent); }
};

}  // namespace gradus::apps
