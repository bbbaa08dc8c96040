#pragma once

// Init: names a module and seeds its initial weights.

#include <string>
#include <string_view>
#include <vector>

#include "gradus/ops/operators.hpp"
#include "gradus/ops/random.hpp"

namespace gradus::detail {

inline std::string dotted(const std::vector<std::string>& names) {
  std::string path;
  for (const std::string& name : names) path.append(path.empty() || name.empty() ? "" : ".").append(name);
  return path;
}

}  // namespace gradus::detail

namespace gradus::nn {

/// A module's name, and the source of its initial weights. `init / "up"` is the Init of a part called "up", whose
/// numbers depend on that path alone: two models that differ in one layer share all their other initial weights.
class Init {
 public:
  /// Takes a new stream from `rng`, so modules built one after another differ.
  Init(Rng& rng) : rng_(rng.split()) {}
  Init(Rng&& rng) : Init(rng) {}

  /// Zeros in place of random numbers, for a model that is about to be loaded.
  static Init blank() {
    Init init{Rng{}};
    init.is_blank_ = true;
    return init;
  }

  Init operator/(std::string_view name) const {
    Init part = *this;
    part.parent_rng_ = rng_;
    part.rng_ = rng_.stream(name);
    part.names_.emplace_back(name);
    return part;
  }

  /// One of a list: `init / "blocks" / 2` is `init / "blocks.2"`.
  Init operator/(std::integral auto index) const {
    if (names_.empty()) return *this / std::to_string(index);
    Init parent = *this;
    parent.rng_ = parent_rng_;
    parent.names_.pop_back();
    return parent / (name() + "." + std::to_string(index));
  }

  std::string name() const { return names_.empty() ? "" : names_.back(); }
  /// The names from the model down, as in "layers.0.mlp".
  std::string path() const { return detail::dotted(names_); }
  const std::vector<std::string>& names() const { return names_; }
  Rng rng() const { return rng_; }

  template <std::floating_point P, Device D>
  Tensor<P, D> normal(const Shape& shape, double deviation) const {
    Rng source = rng_;
    return is_blank_ ? zeros<P, D>(shape) : randn<P, D>(shape, source) * deviation;
  }

  /// In [-bound, bound).
  template <std::floating_point P, Device D>
  Tensor<P, D> uniform(const Shape& shape, double bound) const {
    Rng source = rng_;
    return is_blank_ ? zeros<P, D>(shape) : rand<P, D>(shape, source) * (2 * bound) - bound;
  }

 private:
  Rng rng_, parent_rng_;
  std::vector<std::string> names_;
  bool is_blank_ = false;
};

}  // namespace gradus::nn
