#pragma once

// The Dropout layer.

#include "gradus/nn/module.hpp"
#include "gradus/ops/dropout.hpp"

namespace gradus::nn {

/// Dropout in training mode, and the identity in eval mode. Its counter is saved with the module.
template <Floating T, Device D = Cpu>
class Dropout : public Module<T, D> {
 public:
  Dropout(double probability, const Init& init) : Module<T, D>(init), rng(init.rng()), probability_(probability) {
    require(probability >= 0 && probability <= 1, "dropout", "the probability must be in [0, 1]; got {}",
            probability);
    if (probability > 0) this->add_buffer("counter", rng.counter());
  }

  /// 0 in eval mode.
  double probability() const { return this->is_training() ? probability_ : 0; }
  Tensor<T, D> operator()(const Tensor<T, D>& x) const { return dropout(x, probability(), rng); }

  const DeviceRng<D> rng;

 private:
  double probability_;
};

}  // namespace gradus::nn
