#pragma once

// Gradient clipping by the global norm.

#include "gradus/optim/slot.hpp"

namespace gradus::optim {

/// Scales the gradients in place so that their norm is at most `max_norm`, and returns the norm that they had.
/// Optimizer::clip_grad_norm gives the same update without the extra pass.
template <std::floating_point P, Device D>
Tensor<P, D> clip_grad_norm(const nn::Parameters<P, D>& parameters, double max_norm) {
  require(max_norm > 0, "clip_grad_norm", "the limit must be positive; got {}", max_norm);
  std::vector<detail::Slot<P, D>> slots;
  for (const auto& parameter : parameters) {
    if (parameter.value.has_grad()) slots.push_back({parameter});
  }
  detail::Slots<P, D> all;
  for (const auto& slot : slots) all.push_back(&slot);
  auto norm = detail::gradient_norm(all);
  const auto scale = minimum(max_norm / (norm + 1e-6), 1);
  for (const auto& slot : slots) slot.parameter.value.grad() *= scale;
  return norm;
}

}  // namespace gradus::optim
