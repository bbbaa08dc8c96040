#pragma once

// The Lion optimiser (Chen and others, 2023), which steps by the sign of its momentum.

#include <gradus/gradus.hpp>

namespace example {

using namespace gradus;

struct Lion {
  static constexpr int kStates = 1;
  double lr = 3e-4, beta1 = 0.9, beta2 = 0.99, weight_decay = 1;

  template <Real R>
  GRADUS_HOST_DEVICE void update(optim::Update<R, kStates>& u) const {
    const R mixed = R(beta1) * u.state[0] + R(1 - beta1) * u.grad;
    const R sign = indicator<R>(mixed > R(0)) - indicator<R>(mixed < R(0));
    u.weight = u.weight - u.lr * (sign + R(weight_decay) * u.weight);
    u.state[0] = R(beta2) * u.state[0] + R(1 - beta2) * u.grad;
  }
};

}  // namespace example
