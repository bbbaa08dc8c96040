#pragma once

// Elementwise losses. They are computed and returned in the wide type.

#include "gradus/ops/activation.hpp"
#include "gradus/ops/reduce.hpp"

namespace gradus {

enum class Reduce { kMean, kSum, kNone };

namespace detail {

struct SquaredError {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x, R y) {
    return (x - y) * (x - y);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R left_derivative(R x, R y) {
    return R(2) * (x - y);
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R right_derivative(R x, R y) {
    return R(2) * (y - x);
  }
};

/// -(y·ln p + (1 - y)·ln(1 - p)). As in PyTorch, the logarithms are clamped at -100, so that 0 and 1 give finite
/// results.
struct BinaryCrossEntropy {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R p, R y) {
    return (y - R(1)) * clamp_log(log1p(-p)) - y * clamp_log(log(p));
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R left_derivative(R p, R y) {
    return (p - y) / maximum(p * (R(1) - p), R(1e-12));
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R right_derivative(R p, R /*y*/) {
    return clamp_log(log1p(-p)) - clamp_log(log(p));
  }

 private:
  template <Real R>
  GRADUS_HOST_DEVICE static R clamp_log(R logarithm) {
    return maximum(logarithm, R(-100));
  }
};

/// The same for p = σ(x).
struct LogisticLoss {
  template <Real R>
  GRADUS_HOST_DEVICE static R value(R x, R y) {
    return x * (indicator<R>(x > R(0)) - y) + Softplus::value(-abs(x));
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R left_derivative(R x, R y) {
    return sigmoid(x) - y;
  }
  template <Real R>
  GRADUS_HOST_DEVICE static R right_derivative(R x, R /*y*/) {
    return -x;
  }
};

template <class Loss, Floating T, Device D>
Tensor<Wide<T>, D> elementwise_loss(const char* op, const Tensor<T, D>& x, const Tensor<T, D>& target,
                                    Reduce reduce) {
  // Broadcasting [n, 1] against [n] would silently give a wrong loss.
  require(x.shape() == target.shape(), op, "the input and the target must have one shape; got {} and {}", x.shape(),
          target.shape());
  const auto losses = binary<Loss>(op, cast<Wide<T>>(x), cast<Wide<T>>(target));
  if (reduce == Reduce::kNone) return losses;
  return reduce == Reduce::kSum ? sum(losses) : mean(losses);
}

}  // namespace detail

template <Floating T, Device D>
Tensor<Wide<T>, D> mse_loss(const Tensor<T, D>& x, const Tensor<T, D>& target, Reduce reduce = Reduce::kMean) {
  return detail::elementwise_loss<detail::SquaredError>("mse_loss", x, target, reduce);
}

template <Floating T, Device D>
Tensor<Wide<T>, D> binary_cross_entropy(const Tensor<T, D>& probabilities, const Tensor<T, D>& target,
                                        Reduce reduce = Reduce::kMean) {
  return detail::elementwise_loss<detail::BinaryCrossEntropy>("binary_cross_entropy", probabilities, target,
                                                              reduce);
}

template <Floating T, Device D>
Tensor<Wide<T>, D> binary_cross_entropy_with_logits(const Tensor<T, D>& logits, const Tensor<T, D>& target,
                                                    Reduce reduce = Reduce::kMean) {
  return detail::elementwise_loss<detail::LogisticLoss>("binary_cross_entropy_with_logits", logits, target, reduce);
}

}  // namespace gradus
