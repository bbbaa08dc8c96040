#pragma once

// The parameters that an optimiser has taken: each once, under a name of its own.

#include <algorithm>
#include <string>
#include <vector>

#include "gradus/nn/parameter.hpp"

namespace gradus {
namespace optim {

/// Plain tensors as parameters, named by their position.
template <std::floating_point P, Device D>
nn::Parameters<P, D> as_parameters(std::initializer_list<Tensor<P, D>> tensors) {
  nn::Parameters<P, D> parameters;
  for (const auto& tensor : tensors)
    parameters.push_back(
        {std::to_string(parameters.size()), tensor, tensor.rank() >= 2 ? nn::Role::kMatrix : nn::Role::kOther});
  return parameters;
}

}  // namespace optim

namespace detail {

template <std::floating_point P, Device D>
class ParameterList {
 public:
  /// Those of a new group that are to be trained. A tied one counts once. Two modules may both have a "weight", so
  /// a later one is renamed.
  nn::Parameters<P, D> admit(const nn::Parameters<P, D>& group) {
    const std::ptrdiff_t earlier = std::ssize(taken_);
    nn::Parameters<P, D> admitted;
    for (const auto& parameter : group) {
      if (parameter.is_frozen) continue;
      check(parameter);
      const auto found = std::find_if(taken_.begin(), taken_.end(),
                                      [&](const auto& other) { return other.value.is(parameter.value); });
      require(found >= taken_.begin() + earlier, "optimizer",
              "a parameter may be in only one group; got '{}' twice", parameter.name);
      if (found != taken_.end()) continue;
      const auto namesakes = std::count_if(taken_.begin(), taken_.end(),
                                           [&](const auto& other) { return other.name == parameter.name; });
      taken_.push_back(parameter);
      admitted.push_back(parameter);
      if (namesakes > 0) admitted.back().name += "#" + std::to_string(namesakes);
    }
    return admitted;
  }

 private:
  static void check(const nn::Parameter<P, D>& parameter) {
    const auto &value = parameter.value, &live = parameter.live;
    require(value.is_leaf() && value.is_contiguous(), "optimizer",
            "a parameter must be a contiguous leaf, and '{}' is not", parameter.name);
    if (!live.defined()) return;
    const bool fits =
        value.rank() == 2 && (live.shape() == value.shape().with(0, 1) || live.shape() == value.shape().with(1, 1));
    require(fits && live.is_contiguous(), "optimizer",
            "a live mask must be one contiguous row or column; got {} for '{}', {}", live.shape(), parameter.name,
            value.shape());
  }

  nn::Parameters<P, D> taken_;
};

}  // namespace detail
}  // namespace gradus
