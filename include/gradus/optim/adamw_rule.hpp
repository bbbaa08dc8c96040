#pragma once

// AdamW's options and update rule, and the interface that every rule implements.

#include <cmath>

#include "gradus/optim/slot.hpp"

namespace gradus::optim {

/// Adam with decoupled weight decay. The defaults are PyTorch's.
struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

}  // namespace gradus::optim

namespace gradus::detail {

/// A rule checks its options, prepares a slot, and updates slots. Optimizer finds it by its options' type.
template <class Options>
struct Rule;

inline void check_lr_and_weight_decay(const char* op, double lr, double weight_decay) {
  require(lr >= 0 && weight_decay >= 0 && is_finite(lr + weight_decay), op,
          "lr and weight_decay must be finite and not negative; got {} and {}", lr, weight_decay);
}

template <>
struct Rule<optim::AdamWOptions> {
  static void check(const optim::AdamWOptions& o) {
    check_lr_and_weight_decay("adamw", o.lr, o.weight_decay);
    require(o.beta1 >= 0 && o.beta1 < 1 && o.beta2 >= 0 && o.beta2 < 1 && o.eps > 0, "adamw",
            "the betas must be in [0, 1) and eps positive; got {}, {} and {}", o.beta1, o.beta2, o.eps);
  }

  template <std::floating_point P, Device D>
  static void prepare(const optim::AdamWOptions& o, Slot<P, D>& slot) {
    if (o.beta1 > 0 || !slot.parameter.is_sparse) slot.first = zeros_like(slot.parameter.value);
    slot.second = zeros_like(slot.parameter.value);
    slot.steps = zeros<Index, D>({});
  }

  template <std::floating_point P, Device D>
  static void update(const optim::AdamWOptions& o, const Slots<P, D>& slots, const StepControl* control) {
    for_each_batch(slots, Access::kUpdate, [&](const UpdateBatch<P>& batch, Index width) {
      D::for_each(batch.count, 1, CountStep<P>{batch, control});
      D::template rows<P>(batch.rows(), width,
                          AdamWUpdate<P>{batch, control, o.lr, o.weight_decay, P(o.eps), P(1 - o.beta1),
                                         P(1 - o.beta2), P(std::log(o.beta1)), P(std::log(o.beta2))});
    });
  }
};

}  // namespace gradus::detail
