#pragma once

// The proximal step of an L1 penalty. Unlike the penalty's gradient, it brings values to exactly 0.

#include "gradus/optim/slot.hpp"

namespace gradus::detail {

/// x = sign(x)·max(|x| - lr·λ, 0)
template <std::floating_point P>
struct SoftThreshold {
  P* values;
  const P* l1;
  const StepControl* control;
  double lr;

  GRADUS_HOST_DEVICE void operator()(Index i) const {
    if (control->is_finite == 0) return;
    const P threshold = static_cast<P>(lr * control->lr_factor) * *l1, x = values[i];
    values[i] = x > threshold ? x - threshold : (x < -threshold ? x + threshold : 0);
  }
};

template <std::floating_point P, Device D>
void apply_l1_penalty(const nn::Parameter<P, D>& parameter, double lr, const StepControl* control) {
  if (!parameter.l1.defined()) return;
  require(parameter.l1.numel() == 1, "optimizer", "l1 must have one element; got {} for '{}'", parameter.l1.shape(),
          parameter.name);
  D::for_each(parameter.value.numel(), 1,
              SoftThreshold<P>{parameter.value.mutable_data(), parameter.l1.data(), control, lr});
}

}  // namespace gradus::detail
