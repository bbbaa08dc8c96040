#pragma once

// Stochastic gradient descent, with optional momentum.

#include "gradus/optim/optimizer.hpp"

namespace gradus {
namespace optim {

/// As in PyTorch, weight decay is added to the gradient.
struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

}  // namespace optim

template <>
struct detail::Rule<optim::SgdOptions> {
  static void check(const optim::SgdOptions& o) {
    check_lr_and_weight_decay("sgd", o.lr, o.weight_decay);
    require(o.momentum >= 0 && (o.momentum > 0 || !o.nesterov), "sgd",
            "momentum must not be negative, and Nesterov needs some; got {}", o.momentum);
  }

  template <std::floating_point P, Device D>
  static void prepare(const optim::SgdOptions& o, Slot<P, D>& slot) {
    if (o.momentum > 0) slot.first = zeros_like(slot.parameter.value);
  }

  template <std::floating_point P, Device D>
  static void update(const optim::SgdOptions& o, const Slots<P, D>& slots, const StepControl* control) {
    for_each_batch(slots, Access::kUpdate, [&](const UpdateBatch<P>& batch, Index width) {
      D::template rows<P>(batch.rows(), width,
                          SgdUpdate<P>{batch, control, o.lr, P(o.weight_decay), P(o.momentum), o.nesterov});
    });
  }
};

namespace optim {

template <std::floating_point P, Device D = Cpu>
struct Sgd : Optimizer<P, D> {
  explicit Sgd(const nn::Parameters<P, D>& parameters, const SgdOptions& options = {}) {
    this->add_group(parameters, options);
  }
  Sgd(std::initializer_list<Tensor<P, D>> tensors, const SgdOptions& options)
      : Sgd(as_parameters(tensors), options) {}
};

}  // namespace optim
}  // namespace gradus
