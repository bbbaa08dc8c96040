#pragma once

// AdamW as a user would write it, in each of the two forms of a rule.

#include "gradus/gradus.hpp"

namespace gradus::testing {

struct ElementwiseAdam {
  static constexpr int kStates = 2;
  double lr = 0.003, beta1 = 0.9, beta2 = 0.999, weight_decay = 0.1;

  template <Real R>
  GRADUS_HOST_DEVICE void update(optim::Update<R, kStates>& u) const {
    u.state[0] = R(beta1) * u.state[0] + R(1 - beta1) * u.grad;
    u.state[1] = R(beta2) * u.state[1] + R(1 - beta2) * u.grad * u.grad;
    const R m = u.state[0] / (R(1) - pow(R(beta1), u.step)), v = u.state[1] / (R(1) - pow(R(beta2), u.step));
    u.weight = u.weight - u.lr * (R(weight_decay) * u.weight + m / (sqrt(v) + R(1e-8)));
  }
};

struct TensorAdam {
  double lr = 0.003, beta1 = 0.9, beta2 = 0.999, weight_decay = 0.1;

  static auto initial_state(const AnyTensor auto& weight) { return std::vector(2, zeros_like(weight)); }

  template <std::floating_point P, Device D>
  void update(optim::TensorUpdate<P, D>& u) const {
    u.state[0] = beta1 * u.state[0] + (1 - beta1) * u.grad;
    u.state[1] = beta2 * u.state[1] + (1 - beta2) * square(u.grad);
    const auto m = u.state[0] / (1 - pow(beta1, u.step)), v = u.state[1] / (1 - pow(beta2, u.step));
    u.weight -= u.lr * (weight_decay * u.weight + m / (sqrt(v) + 1e-8));
  }
};

}  // namespace gradus::testing
