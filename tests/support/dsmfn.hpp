#pragma once

#include "support/models.hpp"

namespace gradus::testing {

inline constexpr Index kDim = 6, kHidden = 20;

/// The other options are those of kLearnedDsmfn.
template <Floating T = double>
nn::Dsmfn<T> make_dsmfn(const std::string& options) {
  return {{.dim = kDim, .hidden = kHidden, .init_deviation = 0.3},
          nn::Variant("dsmfn:" + options).with_defaults(std::string_view(kLearnedDsmfn).substr(6)),
          Rng{1}};
}

template <Floating T = double>
Tensor<T> token_vectors(std::uint64_t seed = 1) {
  Rng rng{seed};
  return randn<T>({2, 9, kDim}, rng);
}

}  // namespace gradus::testing
