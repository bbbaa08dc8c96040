#pragma once

// The AdamW optimiser.

#include "gradus/optim/optimizer.hpp"

namespace gradus::optim {

template <std::floating_point P, Device D = Cpu>
struct AdamW : Optimizer<P, D> {
  explicit AdamW(const nn::Parameters<P, D>& parameters, const AdamWOptions& options = {}) {
    this->add_group(parameters, options);
  }
  AdamW(std::initializer_list<Tensor<P, D>> tensors, const AdamWOptions& options)
      : AdamW(as_parameters(tensors), options) {}
};

}  // namespace gradus::optim
